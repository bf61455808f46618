<?php

declare(strict_types=1);

namespace Wproto\Internal\Worker;

use Psr\Log\LoggerInterface;
use Wproto\Internal\Thread\TaskWorker;
use Wproto\Internal\Wire\Failure;
use Wproto\Internal\Wire\Json;
use Wproto\Internal\Wire\Limits;
use Wproto\Internal\Wire\Payload;
use Wproto\Internal\Wire\Protocol;
use Wproto\Internal\Wire\Record;
use Wproto\Internal\Wire\Request;
use Wproto\Job;
use Wproto\Loop;

/** The user's handlers and hooks, and the order in which they run. Knows nothing of the wire. */
final class Application
{
    /** @var array<array-key, Method> */
    private array $methods = [];
    /** @var list<\Closure> */
    private array $onStart = [];
    /** @var list<\Closure> */
    private array $onShutdown = [];
    /** @var list<\Closure> */
    private array $beforeJob = [];
    /** @var list<\Closure> */
    private array $afterJob = [];
    /** @var list<\Closure> */
    private array $afterFork = [];

    private bool $hasJobHooks = false;
    private bool $started = false;
    /** What an after-job hook threw. */
    private ?\Throwable $hookError = null;
    /** Why the process should take no more jobs. A field, since it is read after every job. */
    public ?string $unfit = null;
    /** The method of the job that started last. */
    private ?Method $last = null;
    /** Whether the application has called exit, so that PHP is unwinding the fibers of other jobs. */
    private bool $exiting = false;
    /** Whether SIGTERM has arrived. */
    private bool $terminated = false;
    /** Whether the code now running is a handler's, so that a signal may throw into it. */
    private bool $interruptible = false;
    /** False if jobs take turns, so that $interruptible cannot tell whose code is running. */
    private bool $exclusive = true;
    private Channel $channel;
    private ?Tasks $tasks = null;

    public function __construct()
    {
        $this->channel = new LocalCall();
    }

    public function addMethod(Method $method): void
    {
        if (isset($this->methods[$method->name])) {
            throw new \InvalidArgumentException("method $method->name already has a handler");
        }
        $this->methods[$method->name] = $method;
    }

    /** @param 'onStart'|'onShutdown'|'beforeJob'|'afterJob'|'afterFork' $moment */
    public function addHook(string $moment, \Closure $hook): void
    {
        match ($moment) {
            'onStart' => $this->onStart[] = $hook,
            'onShutdown' => $this->onShutdown[] = $hook,
            'beforeJob' => $this->beforeJob[] = $hook,
            'afterJob' => $this->afterJob[] = $hook,
            'afterFork' => $this->afterFork[] = $hook,
        };
        $this->hasJobHooks = $this->beforeJob !== [] || $this->afterJob !== [];
    }

    /** @return array<array-key, Method> by name */
    public function methods(): array
    {
        return $this->methods;
    }

    public function lastMethod(): string
    {
        return $this->last->name ?? '';
    }

    public function channel(): Channel
    {
        return $this->channel;
    }

    public function setChannel(Channel $channel): void
    {
        $this->channel = $channel;
    }

    public function hasStarted(): bool
    {
        return $this->started;
    }

    public function isTerminated(): bool
    {
        return $this->terminated;
    }

    public function isExclusive(): bool
    {
        return $this->exclusive;
    }

    public function letJobsOverlap(): void
    {
        $this->exclusive = false;
    }

    /** Returns the value before. */
    public function setInterruptible(bool $interruptible): bool
    {
        $before = $this->interruptible;
        $this->interruptible = $interruptible;
        return $before;
    }

    public function markExiting(): void
    {
        $this->interruptible = false;
        $this->exiting = true;
    }

    /** Says, once, why the process should take no more jobs. */
    public function takeUnfitness(): ?string
    {
        $cause = $this->unfit;
        $this->unfit = null;
        $this->hookError = null;
        return $cause;
    }

    public function hookError(): ?\Throwable
    {
        return $this->hookError;
    }

    public function loop(): Loop
    {
        return $this->tasks()->loop;
    }

    public function tasks(): Tasks
    {
        if ($this->tasks === null) {
            $this->tasks = new Tasks($this);
            // The job that first asks has begun already.
            if ($this->interruptible) {
                $this->tasks->open();
            }
        }
        return $this->tasks;
    }

    /** @param \Closure(): ?string $key names the job that a record belongs to */
    public function logger(\Closure $key): LoggerInterface
    {
        return \interface_exists(LoggerInterface::class)
            ? new Logger(fn (Record $record) => $this->channel->log($key(), $record))
            : throw new \LogicException('logger() needs the psr/log package; Job::log() works without it');
    }

    /** @param mixed $args decoded to objects; they bind to each hook's first parameter */
    public function start(mixed $args): void
    {
        foreach ($this->onStart as $hook) {
            $first = (new \ReflectionFunction($hook))->getParameters()[0] ?? null;
            if ($first === null || ($args === null && $first->isOptional())) {
                self::call($hook);
            } else {
                self::call($hook, (new Parameter($first))->convert($args, true));
            }
        }
        $this->started = true;
    }

    /** Runs every shutdown hook, and returns the first error. */
    public function stop(): ?\Throwable
    {
        return $this->started ? self::runAll($this->onShutdown) : null;
    }

    /** Whether the process is there for one Thread's task, which has to find and leave it as a script would. */
    public function isThread(): bool
    {
        return isset($this->methods[TaskWorker::METHOD]);
    }

    public function runForkHooks(): void
    {
        foreach ($this->afterFork as $hook) {
            self::call($hook);
        }
    }

    /** Runs one job between its hooks, and returns its result as JSON. Throws what the job throws. */
    public function run(Request $request, Limits $limits): string|Payload
    {
        $method = $this->methods[$request->method]
            ?? throw new Failure(Protocol::UNKNOWN_METHOD, "method not found: $request->method");
        $job = $method->wantsJob || $this->hasJobHooks
            ? new Job($request->id, $method->name, $request->meta, $this, $request->key)
            : null;
        $args = $method->bind($request, $job);
        $this->last = $method;
        // False for a Worker::call() within a job.
        $ownsTasks = $this->tasks?->open() ?? true;
        $json = null;
        $error = null;
        $began = \hrtime(true);
        try {
            try {
                $this->interruptible = $this->exclusive;
                if ($this->terminated) {
                    throw Interruption::exception();
                }
                foreach ($this->beforeJob as $hook) {
                    self::call($hook, $job);
                }
                $result = ($method->handler)(...$args);
                if ($result instanceof \Generator) {
                    $json = $this->channel->items($request->key, $result, $request->meta['credit'] ?? null);
                }
            } finally {
                $this->interruptible = false;
            }
            // Before the hooks reset any state that the result refers to.
            $json ??= Json::value($result, $limits, 'result');
        } catch (\Throwable $caught) {
            $error = $caught;
        }
        if (\hrtime(true) - $began > Forks::TOO_QUICK_NANOS) {
            Forks::endChild($error);
        }
        if ($this->exiting && !$this->exclusive) {
            // A finally block has thrown or returned, which is no outcome. A string keeps the exit status.
            exit('');
        }
        if ($ownsTasks) {
            $this->tasks?->close();
        }
        if ($this->afterJob) {
            $this->hookError = self::runAll($this->afterJob, $job);
            $this->unfit ??= $this->hookError === null ? null : "an after-job hook failed: $this->hookError";
        }
        return $json ?? throw $error ?? new \LogicException('the job has no outcome');
    }

    /** Runs a hook. A child that it forks goes no further. */
    private static function call(\Closure $hook, mixed ...$args): void
    {
        try {
            $hook(...$args);
        } catch (\Throwable $error) {
            Forks::endChild($error);
            throw $error;
        }
        Forks::endChild();
    }

    /** The SIGTERM handler. Throws into a running handler, once. */
    public function terminate(): void
    {
        $this->terminated = true;
        if ($this->interruptible) {
            $this->interruptible = false;
            throw Interruption::exception();
        }
    }

    /** @param list<\Closure> $hooks */
    private static function runAll(array $hooks, mixed ...$args): ?\Throwable
    {
        $first = null;
        foreach ($hooks as $hook) {
            try {
                self::call($hook, ...$args);
            } catch (\Throwable $error) {
                $first ??= $error;
            }
        }
        return $first;
    }
}
