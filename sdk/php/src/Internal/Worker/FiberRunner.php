<?php

declare(strict_types=1);

namespace Wproto\Internal\Worker;

use Wproto\Internal\Wire\Failure;
use Wproto\Internal\Wire\Request;
use Wproto\Internal\Wire\Streams;
use Wproto\Loop;

/** Runs several jobs at once, each in a fiber of the application's loop. */
final class FiberRunner extends Runner
{
    private readonly Loop $loop;
    private readonly Tasks $tasks;
    /** @var \SplQueue<Request> */
    private readonly \SplQueue $queue;
    /** @var array<int, Request> by the id of its fiber */
    private array $running = [];
    /** @var array<int, \Fiber> by id, the fibers that run jobs */
    private array $fibers = [];
    /** @var array<array-key, array<int, \Fiber>> by job key, the fibers that wait for news of it */
    private array $listeners = [];
    /** Whether a fiber is about to take from the queue. */
    private bool $called = false;
    private ?\Fiber $main = null;

    /** @param \Closure(): void $dispatch serves the lines that have been read */
    public function __construct(Session $session, private readonly int $slots, private readonly \Closure $dispatch)
    {
        parent::__construct($session);
        $session->app->letJobsOverlap();
        $this->tasks = $session->app->tasks();
        $this->loop = $this->tasks->loop;
        $this->queue = new \SplQueue();
    }

    /** Runs the loop until the input has ended or SIGTERM has come, and every job is answered. */
    public function serve(\Closure $finish): never
    {
        \register_shutdown_function(static fn () => Forks::inChild() ? Forks::spareFibers() : null);
        $this->loop->defer(function () use ($finish): void {
            $this->main = \Fiber::getCurrent();
            $session = $this->session;
            while (true) {
                $this->poll();
                $idle = !$this->running && $this->queue->isEmpty();
                if ($idle && ($session->reader()->hasEnded() || $session->app->isTerminated())) {
                    // The application's own fibers must not keep the process alive.
                    $finish();
                } elseif ($session->reader()->hasEnded()) {
                    $this->loop->suspend(0.1);
                } else {
                    // A signal does not end this wait.
                    $this->loop->suspendOrReadable($session->reader()->stream(), 0.1);
                }
            }
        });
        while (true) {
            try {
                $this->loop->run();
                Forks::endChild();
            } catch (\Throwable $error) {
                Forks::endChild($error);
                Streams::log("a fiber failed: $error");
                if ($this->main?->isTerminated() ?? false) {
                    throw $error;
                }
            }
        }
    }

    public function run(Request $request): void
    {
        if ($request->key !== null) {
            $this->session->controls->claim($request->key);
        }
        $this->queue->enqueue($request);
        $this->callFiber();
    }

    public function current(): ?string
    {
        return $this->running[$this->tasks->current() ?? Tasks::here()]->key ?? null;
    }

    public function listen(?string $key, ?float $seconds): void
    {
        $fiber = \Fiber::getCurrent();
        if ($seconds === null || $fiber === null) {
            $this->poll();
            return;
        }
        $key = (string) $key;
        $id = \spl_object_id($fiber);
        $this->listeners[$key][$id] = $fiber;
        try {
            $this->loop->suspend($seconds);
        } finally {
            unset($this->listeners[$key][$id]);
            if (!$this->listeners[$key]) {
                unset($this->listeners[$key]);
            }
        }
    }

    /** Throws only into a handler's own code, since the loop and the SDK serve other jobs too. */
    public function terminate(): void
    {
        // It does not throw, since no job that overlaps others is interruptible.
        parent::terminate();
        if (isset($this->running[Tasks::here()]) && Interruption::isInHandler()) {
            throw Interruption::exception();
        }
    }

    public function culprit(): ?string
    {
        $job = $this->culpritJob();
        return $job === null ? null : $this->running[$job]->method;
    }

    public function abandon(Failure $failure): void
    {
        $culprit = $this->culpritJob();
        $who = $culprit === null ? 'a task of no job' : "another job, of method {$this->running[$culprit]->method},";
        $message = "$who ended the process: {$failure->getMessage()}";
        $bystander = new Failure($failure->errorCode, $message, $failure->data);
        foreach ($this->running as $id => $request) {
            $this->session->abandon($request, $id === $culprit ? $failure : $bystander);
        }
    }

    private function culpritJob(): ?int
    {
        foreach (\array_keys($this->running) as $id) {
            if (!$this->fibers[$id]->isSuspended()) {
                return $id;
            }
        }
        return $this->tasks->culprit();
    }

    /** Reads the wire once, and wakes the jobs that have news. */
    private function poll(): void
    {
        $session = $this->session;
        $wasOpen = !$session->reader()->hasEnded();
        $session->reader()->fill(0.0);
        ($this->dispatch)();
        $all = $session->app->isTerminated() || ($wasOpen && $session->reader()->hasEnded());
        $controls = $session->controls;
        $news = $all ? \array_keys($this->listeners) : $controls->keysWithNews();
        foreach ($news as $key) {
            \array_map($this->loop->resume(...), $this->listeners[$key] ?? []);
        }
        foreach ($session->app->isTerminated() || $controls->hasCancels() ? $this->running : [] as $id => $request) {
            if ($session->isCancelled($request->key)) {
                $this->tasks->cancel($id, $this->fibers[$id]);
            }
        }
    }

    /** Fibers are made one by one, so that jobs which never wait share one. */
    private function callFiber(): void
    {
        if (!$this->called && !$this->queue->isEmpty() && \count($this->running) < $this->slots) {
            $this->called = true;
            $this->loop->defer($this->work(...));
        }
    }

    private function work(): void
    {
        $this->called = false;
        $id = Tasks::here();
        $this->fibers[$id] = \Fiber::getCurrent() ?? throw new \LogicException('a job needs a fiber');
        while (!$this->queue->isEmpty() && \count($this->running) < $this->slots) {
            $request = $this->queue->dequeue();
            $this->running[$id] = $request;
            $this->callFiber();
            $this->session->setAlone(\count($this->running) === 1);
            $outcome = $this->session->admit($request) ?? $this->execute($request);
            unset($this->running[$id]);
            $this->session->setAlone(!$this->running);
            $this->session->answer($request, $outcome);
            unset($request, $outcome);
        }
        unset($this->fibers[$id]);
        if (!$this->running) {
            $this->session->rest();
        }
        if (!$this->running && $this->session->reader()->hasEnded() && $this->main !== null) {
            $this->loop->resume($this->main);
        }
    }
}
