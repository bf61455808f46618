<?php

declare(strict_types=1);

namespace Wproto\Internal\Worker;

use Fiber;
use Wproto\Exception\CancelledException;
use Wproto\Internal\Loop\TimerHeap;
use Wproto\Internal\Wire\Streams;
use Wproto\Loop;

/**
 * The worker's loop, and which job each of its tasks belongs to: the one whose code started it. A job's tasks are
 * cancelled with it, and end before its reply. A job is named by the id of its own fiber, or 0 if it has none.
 */
final class Tasks
{
    /** In seconds: how soon the loop notices the cancellation of a job that runs it, and how long tasks get to end. */
    public const CHECK_INTERVAL = 0.02;
    private const GRACE = 1.0;

    public readonly Loop $loop;
    /** @var array<int, int> by fiber id, its job, for a job's own fiber too */
    private array $owners = [];
    /** @var array<int, array<int, Fiber>> by job, its unfinished tasks by id */
    private array $members = [];
    /** @var array<int, string> by job, its method */
    private array $methods = [];
    /** @var array<int, true> the jobs whose tasks have been told to stop */
    private array $cancelled = [];
    /** @var array<int, true> the jobs whose handlers have ended */
    private array $closing = [];
    private float $nextCheck = 0.0;

    public function __construct(private readonly Application $app)
    {
        $this->loop = new Loop();
        $this->loop->supervise($this);
    }

    /** The id of the current fiber, or 0. */
    public static function here(): int
    {
        $fiber = Fiber::getCurrent();
        return $fiber === null ? 0 : \spl_object_id($fiber);
    }

    /** The job whose code is running. */
    public function current(): ?int
    {
        return $this->owners[self::here()] ?? null;
    }

    /** Begins a job in the current fiber, unless that belongs to one already. */
    public function open(): bool
    {
        $job = self::here();
        if (isset($this->owners[$job])) {
            return false;
        }
        $this->owners[$job] = $job;
        $this->methods[$job] = $this->app->lastMethod();
        return true;
    }

    /** Ends the current fiber's job, and the tasks that it has left. */
    public function close(): void
    {
        $job = self::here();
        unset($this->owners[$job]);
        if (isset($this->cancelled[$job])) {
            $this->loop->uncancel($job);
        }
        if (!empty($this->members[$job])) {
            $this->endLeftovers($job);
        }
        unset($this->members[$job], $this->methods[$job], $this->cancelled[$job]);
    }

    /** Ends one wait of each of the job's fibers, the current one or the next, with CancelledException. */
    public function cancel(int $job, ?Fiber $own = null): void
    {
        if (isset($this->owners[$job]) && !isset($this->cancelled[$job])) {
            $this->cancelled[$job] = true;
            \array_map($this->loop->cancel(...), [...$this->members[$job] ?? [], ...($own === null ? [] : [$own])]);
        }
    }

    /** As the process dies: the job that has a task in the midst of a step, if any. */
    public function culprit(): ?int
    {
        foreach ($this->members as $job => $fibers) {
            foreach ($fibers as $fiber) {
                if ($fiber->isStarted() && !$fiber->isSuspended()) {
                    return $job;
                }
            }
        }
        return null;
    }

    /** From the loop: a fiber has become a task. The SDK's own tasks serve every job. */
    public function adopt(Fiber $fiber, mixed $task): void
    {
        $job = $this->current();
        if ($job === null) {
            return;
        }
        $class = $task instanceof \Closure ? (new \ReflectionFunction($task))->getClosureScopeClass() : null;
        if (!\str_starts_with($class->name ?? '', 'Wproto\\Internal\\')) {
            $id = \spl_object_id($fiber);
            $this->owners[$id] = $job;
            $this->members[$job][$id] = $fiber;
        }
    }

    /**
     * From the loop: a task has ended. Says whether its error is dealt with, since no handler is there to catch it.
     *
     * @param \Throwable|null $error what it threw, unless something awaits it
     */
    public function release(int $id, ?\Throwable $error): bool
    {
        $job = $this->owners[$id] ?? null;
        if ($job === null) {
            return false;
        }
        unset($this->owners[$id], $this->members[$job][$id]);
        $stopping = isset($this->closing[$job]) || isset($this->cancelled[$job]);
        if ($error === null || ($this->app->isExclusive() && !isset($this->closing[$job])) || Forks::inChild()) {
            return false;
        }
        if (!$stopping || !$error instanceof CancelledException) {
            Streams::log("a task of method {$this->methods[$job]} failed: $error");
        }
        return true;
    }

    /** From the loop, before a pass: hears of the cancellation of a job that runs the loop itself. */
    public function check(): void
    {
        if ($this->needsChecks() && TimerHeap::now() >= $this->nextCheck) {
            $this->nextCheck = TimerHeap::now() + self::CHECK_INTERVAL / 2;
            if ($this->app->channel()->isCancelled($this->app->channel()->current())) {
                $this->cancel(0);
            }
        }
    }

    public function needsChecks(): bool
    {
        return isset($this->owners[0]) && !isset($this->cancelled[0]);
    }

    /** From the loop, after a step: whether it goes on in a child, which must not run the tasks of other jobs. */
    public function hasForked(): bool
    {
        return !$this->app->isExclusive() && Forks::inChild();
    }

    private function endLeftovers(int $job): void
    {
        $method = $this->methods[$job];
        if (!isset($this->cancelled[$job])) {
            Streams::log("method $method left " . \count($this->members[$job]) . ' task(s) running: cancelling them');
        }
        $this->closing[$job] = true;
        try {
            $this->loop->await(function () use ($job): void {
                \array_map($this->loop->cancel(...), $this->members[$job]);
                $end = TimerHeap::now() + self::GRACE;
                for ($pause = 0.0; $this->members[$job] !== [] && TimerHeap::now() < $end; $pause = 0.001) {
                    $this->loop->suspend($pause);
                }
            });
        } catch (\Throwable $error) {
            Streams::log("a task failed: $error");
        }
        unset($this->closing[$job]);
        foreach (\array_keys($this->members[$job]) as $id) {
            unset($this->owners[$id]);
            $this->app->unfit = "method $method left a task that goes on though it is cancelled";
        }
    }
}
