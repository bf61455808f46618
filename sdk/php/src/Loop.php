<?php

declare(strict_types=1);

namespace Wproto;

use Fiber;
use Wproto\Exception\LoopException;
use Wproto\Internal\Loop\Poller;
use Wproto\Internal\Loop\TimerHeap;
use Wproto\Internal\Loop\Wait;
use Wproto\Internal\Wire\Select;
use Wproto\Internal\Worker\Interruption;
use Wproto\Internal\Worker\Tasks;

/**
 * Runs fibers in turn, and idles while all of them wait.
 *
 * A task holds a numbered slot, its place in every pass, and keeps it across waits. A task that it awaits borrows that
 * slot. A fiber with no slot is driven by hand, so it waits by giving way until its event has come.
 */
final class Loop implements LoopInterface
{
    private static ?self $driving = null;
    /** @var array<int, Fiber> by slot: started, and due a step */
    private array $ready = [];
    private bool $sorted = true;
    /** @var array<int, Fiber> by slot: deferred, and yet to have a step */
    private array $fresh = [];
    /** @var array<int, int> the slot of each unfinished task; this and the next five are keyed by fiber object id */
    private array $slots = [];
    /** @var array<int, Fiber> the task whose slot each has borrowed */
    private array $lenders = [];
    /** @var array<int, list<Wait>> the other waits for each; an entry means that its exception has a taker */
    private array $awaiters = [];
    /** @var array<int, Wait> in suspend() */
    private array $suspended = [];
    /** @var array<int, Wait> in any wait; this keeps the fiber alive */
    private array $parked = [];
    /** @var array<int, true> those whose next step throws CancelledException into them */
    private array $cancelled = [];
    /** @var array<int, float> by slot: when its sleep() ends */
    private array $sleeping = [];
    /** @var \WeakMap<Fiber, \Throwable> */
    private \WeakMap $failures;
    /** Set for a worker's loop. */
    private ?Tasks $tasks = null;
    /** @var list<mixed>|null in a forked child, the parent's tasks: held, since PHP unwinds a fiber that it frees */
    private ?array $inherited = null;
    private int $lastSlot = 0;
    private bool $running = false;
    private readonly TimerHeap $timers;
    private readonly Poller $streams;

    public function __construct()
    {
        $this->failures = new \WeakMap();
        $this->timers = new TimerHeap();
        $this->streams = new Poller();
    }

    public function defer(callable|Fiber $task): void
    {
        $fiber = $task instanceof Fiber ? $task : new Fiber($task);
        $id = \spl_object_id($fiber);
        if (!isset($this->slots[$id]) && !$fiber->isTerminated()) {
            $this->slots[$id] = ++$this->lastSlot;
            $this->fresh[$this->lastSlot] = $fiber;
            $this->tasks?->adopt($fiber, $task);
        }
    }

    /** @throws LoopException if tasks remain and nothing can wake any of them, or if the loop is already running */
    public function run(): void
    {
        $this->drive(function (): void {
            while ($this->slots !== []) {
                $this->pass();
            }
        });
    }

    public function next(mixed $value = null): mixed
    {
        try {
            return Fiber::suspend($value);
            // @mago-expect analysis:avoid-catching-error
        } catch (\FiberError $e) {
            throw Fiber::getCurrent() === null ? self::outside('next') : $e;
        }
    }

    public function sleep(int|float $seconds): void
    {
        if ($seconds > 0 || \is_nan((float) $seconds)) {
            $this->park(self::wait('sleep'), (float) $seconds, TimerHeap::now() + $seconds);
        }
    }

    /**
     * Any number of fibers may await one task, and each gets its value or exception. From the main script, the other
     * tasks run only while this one waits for a stream, a resume() or one of them.
     */
    public function await(callable|Fiber $task): mixed
    {
        $fiber = $task instanceof Fiber ? $task : new Fiber($task);
        $current = Fiber::getCurrent();
        if ($fiber === $current) {
            throw new LoopException('a fiber cannot await itself');
        }
        if (!$fiber->isTerminated()) {
            $current === null ? $this->drive(fn () => $this->complete($fiber)) : $this->join($current, $fiber);
        }
        return isset($this->failures[$fiber]) ? throw $this->failures[$fiber] : $fiber->getReturn();
    }

    /**
     * Pauses this task until a read would not block, or the stream is closed. False means that the timeout came first.
     *
     * @param resource $stream
     * @throws LoopException outside a fiber, or if stream_select() cannot watch the stream
     */
    public function readable($stream, ?float $timeout = null): bool
    {
        return $this->watch(self::wait('readable'), $stream, false, $timeout);
    }

    /**
     * As readable(), for a write.
     *
     * @param resource $stream
     */
    public function writable($stream, ?float $timeout = null): bool
    {
        return $this->watch(self::wait('writable'), $stream, true, $timeout);
    }

    /** Pauses this task until resume() is called for its fiber. False means that the timeout came first. */
    public function suspend(?float $timeout = null): bool
    {
        $wait = self::wait('suspend');
        $id = \spl_object_id($wait->fiber);
        $this->suspended[$id] = $wait;
        try {
            return $this->park($wait, $timeout);
        } finally {
            unset($this->suspended[$id]);
        }
    }

    /** Lets a fiber that is in suspend() go on in the next pass. It does nothing to any other fiber. */
    public function resume(Fiber $fiber): void
    {
        $wait = $this->suspended[\spl_object_id($fiber)] ?? null;
        if ($wait !== null) {
            $this->wake($wait, true);
        }
    }

    /** @internal Makes this a worker's loop. */
    public function supervise(Tasks $tasks): void
    {
        $this->tasks = $tasks;
    }

    /** @internal Ends the task's wait with CancelledException, or its next one if it is in none. */
    public function cancel(Fiber $fiber): void
    {
        $id = \spl_object_id($fiber);
        $this->cancelled[$id] = true;
        if (isset($this->parked[$id])) {
            $this->wake($this->parked[$id], false);
        }
    }

    /** @internal Takes back a cancel() that has yet to reach the fiber with this id. */
    public function uncancel(int $id): void
    {
        unset($this->cancelled[$id]);
    }

    /** @internal The running loop, if the current fiber is one of its tasks. */
    public static function current(): ?self
    {
        $fiber = Fiber::getCurrent();
        return $fiber !== null && isset(self::$driving->slots[\spl_object_id($fiber)]) ? self::$driving : null;
    }

    /**
     * @internal As readable(), for a stream of the SDK's own: resume() also ends the wait, and a stream that is too
     * high to watch is polled, as by Select::wait().
     * @param resource $stream
     */
    public function suspendOrReadable($stream, ?float $timeout): bool
    {
        return $this->suspendOrWatch($stream, false, $timeout);
    }

    /**
     * @internal As suspendOrReadable(), for a write.
     * @param resource $stream
     */
    public function suspendOrWritable($stream, ?float $timeout): bool
    {
        return $this->suspendOrWatch($stream, true, $timeout);
    }

    /** @param resource $stream */
    private function suspendOrWatch($stream, bool $write, ?float $timeout): bool
    {
        $wait = self::wait($write ? 'writable' : 'readable');
        $id = \spl_object_id($wait->fiber);
        $this->suspended[$id] = $wait;
        try {
            return $this->watch($wait, $stream, $write, $timeout);
        } catch (LoopException $error) {
            if ($wait->result() !== Select::TOO_HIGH) {
                throw $error;
            }
            $this->suspend(Select::nap([$stream], $timeout));
            return true;
        } finally {
            unset($this->suspended[$id]);
        }
    }

    private static function outside(string $method): LoopException
    {
        return new LoopException(
            "Loop::$method() must be called from within a fiber, "
            . 'e.g. inside a task passed to Loop::defer() or Loop::await().',
        );
    }

    private static function wait(string $method): Wait
    {
        return new Wait(Fiber::getCurrent() ?? throw self::outside($method));
    }

    /** @param \Closure(): void $body */
    private function drive(\Closure $body): void
    {
        if ($this->running) {
            throw new LoopException('the loop is already running: inside a task, use defer() or await()');
        }
        $this->running = true;
        [$outer, self::$driving] = [self::$driving, $this];
        try {
            $body();
        } finally {
            self::$driving = $outer;
            $this->running = false;
        }
    }

    private function pass(): void
    {
        $this->tasks?->check();
        if ($this->parked !== []) {
            $this->poll($this->ready === [] && $this->fresh === []);
        }
        if (!$this->sorted) {
            $this->sorted = true;
            \ksort($this->ready);
        }
        $fresh = $this->fresh;
        if ($this->tasks !== null) {
            $this->supervisedPass($this->tasks, $this->ready + $fresh);
            return;
        }
        // This is step() for a started fiber, inlined because it is the cost of next().
        foreach ($this->ready as $fiber) {
            try {
                $fiber->resume();
                if (!$fiber->isTerminated()) {
                    continue;
                }
            } catch (\Throwable $e) {
                $this->fail($fiber, $e);
            }
            $this->finish($fiber);
        }
        foreach ($fresh as $slot => $fiber) {
            $this->admit($slot, $fiber);
        }
    }

    /** @param array<int, Fiber> $due by slot */
    private function supervisedPass(Tasks $tasks, array $due): void
    {
        foreach ($due as $slot => $fiber) {
            $newest = $this->lastSlot;
            try {
                $this->admit($slot, $fiber);
            } finally {
                $forked = $this->inherited === null && $tasks->hasForked();
                if ($forked) {
                    $this->keepOnly($slot, $newest);
                }
            }
            if ($forked) {
                return;
            }
        }
    }

    /** Sets aside every task but those in one slot, and those that are newer than another. */
    private function keepOnly(int $slot, int $newest): void
    {
        $this->inherited = [$this->ready, $this->fresh];
        foreach ($this->slots as $id => $other) {
            if ($other !== $slot && $other <= $newest) {
                unset($this->slots[$id], $this->ready[$other], $this->fresh[$other]);
                if (isset($this->parked[$id])) {
                    $this->streams->remove($this->parked[$id]);
                }
            }
        }
    }

    private function admit(int $slot, Fiber $fiber): void
    {
        unset($this->fresh[$slot]);
        $this->enlist($slot, $fiber);
        if ($this->step($fiber)) {
            $this->finish($fiber);
        }
    }

    private function enlist(int $slot, Fiber $fiber): void
    {
        if (!isset($this->ready[$slot]) && $slot < (int) \array_key_last($this->ready)) {
            $this->sorted = false;
        }
        $this->ready[$slot] = $fiber;
    }

    /** Returns whether the fiber has ended. */
    private function step(Fiber $fiber): bool
    {
        try {
            if (!$fiber->isStarted()) {
                $fiber->start();
            } elseif ($this->cancelled === [] || !isset($this->cancelled[\spl_object_id($fiber)])) {
                $fiber->resume();
            } else {
                $this->uncancel(\spl_object_id($fiber));
                $fiber->throw(Interruption::ofWait($fiber));
            }
        } catch (\Throwable $e) {
            $this->fail($fiber, $e);
            return true;
        }
        return $fiber->isTerminated();
    }

    private function fail(Fiber $fiber, \Throwable $error): void
    {
        try {
            // If it has a value, its owner ran it to the end by hand, and $error only says so.
            $fiber->getReturn();
            // @mago-expect analysis:avoid-catching-error
        } catch (\FiberError) {
            $this->failures[$fiber] = $error;
        }
    }

    /** Frees the slot of a fiber that has ended, or hands it back, with the rest of this step, to its lender. */
    private function finish(Fiber $fiber): void
    {
        $id = \spl_object_id($fiber);
        $slot = $this->slots[$id];
        $lender = $this->lenders[$id] ?? null;
        $error = $lender === null && !isset($this->awaiters[$id]) ? $this->failures[$fiber] ?? null : null;
        $handled = $this->release($id, $error);
        if ($lender !== null) {
            $this->enlist($slot, $lender);
            if ($this->step($lender)) {
                $this->finish($lender);
            }
            return;
        }
        unset($this->ready[$slot]);
        if ($error !== null && !$handled) {
            throw $error;
        }
    }

    /** Forgets a fiber that has ended and wakes its awaiters. Says whether an error that none takes is dealt with. */
    private function release(int $id, ?\Throwable $error = null): bool
    {
        $awaiters = $this->awaiters[$id] ?? [];
        unset($this->slots[$id], $this->lenders[$id], $this->awaiters[$id], $this->cancelled[$id]);
        foreach ($awaiters as $wait) {
            $this->wake($wait, true);
        }
        return $this->tasks?->release($id, $error) ?? false;
    }

    /** await() from the main script. */
    private function complete(Fiber $fiber): void
    {
        $this->defer($fiber);
        $id = \spl_object_id($fiber);
        $slot = $this->slots[$id];
        $this->awaiters[$id] ??= [];
        try {
            while (isset($this->slots[$id])) {
                $this->tasks?->check();
                $due = $this->fresh[$slot] ?? $this->ready[$slot] ?? null;
                if ($due !== null) {
                    $this->admit($slot, $due);
                } elseif (isset($this->sleeping[$slot])) {
                    (new Poller())->poll($this->bound(\max(0.0, $this->sleeping[$slot] - TimerHeap::now())));
                    $this->poll(false);
                } else {
                    $this->pass();
                }
            }
        } finally {
            if (($this->awaiters[$id] ?? null) === []) {
                unset($this->awaiters[$id]);
            }
        }
    }

    /** await() from a fiber. */
    private function join(Fiber $current, Fiber $fiber): void
    {
        $id = \spl_object_id($fiber);
        $slot = $this->slots[\spl_object_id($current)] ?? null;
        if (isset($this->slots[$id])) {
            $wait = new Wait($current);
            $this->awaiters[$id][] = $wait;
            $this->park($wait, null);
        } elseif ($slot === null) {
            if (!$this->step($fiber)) {
                do {
                    Fiber::suspend();
                    // The loop may have taken this fiber on meanwhile.
                    $adopted = isset($this->slots[\spl_object_id($current)]) || isset($this->slots[$id]);
                } while (!$fiber->isTerminated() && !$adopted && !$this->step($fiber));
            }
            if (!$fiber->isTerminated() && !isset($this->failures[$fiber])) {
                $this->join($current, $fiber);
            }
        } else {
            $this->slots[$id] = $slot;
            $this->lenders[$id] = $current;
            $this->tasks?->adopt($fiber, null);
            $this->enlist($slot, $fiber);
            if ($this->step($fiber)) {
                $this->release($id);
                $this->enlist($slot, $current);
            }
            while (isset($this->slots[$id])) {
                Fiber::suspend();
            }
        }
    }

    /** @param resource $stream */
    private function watch(Wait $wait, $stream, bool $write, ?float $timeout): bool
    {
        if (!\str_starts_with(\gettype($stream), 'resource')) {
            throw new LoopException('the loop can wait for a stream, not for ' . \get_debug_type($stream));
        }
        $this->streams->add($wait, $stream, $write);
        try {
            return $this->park($wait, $timeout);
        } finally {
            $this->streams->remove($wait);
        }
    }

    /** @param ?float $sleepsUntil set if only time can end the wait */
    private function park(Wait $wait, ?float $timeout, ?float $sleepsUntil = null): bool
    {
        if ($timeout !== null && \is_nan($timeout)) {
            throw new LoopException('a time to wait must be a number of seconds, not NAN');
        }
        $id = \spl_object_id($wait->fiber);
        $timer = $timeout === null ? null : $this->timers->add($wait, $timeout);
        $this->parked[$id] = $wait;
        try {
            while ($wait->isPending()) {
                $slot = $this->slots[$id] ?? 0;
                if (!isset($this->cancelled[$id])) {
                    unset($this->ready[$slot]);
                }
                if ($sleepsUntil !== null) {
                    $this->sleeping[$slot] = $sleepsUntil;
                }
                Fiber::suspend();
                if (!isset($this->slots[$id])) {
                    $this->poll(false);
                }
            }
        } finally {
            // Also reached when the fiber's owner throws into it.
            $this->wake($wait, false);
            unset($this->parked[$id], $this->sleeping[$this->slots[$id] ?? 0]);
            if ($timer !== null) {
                $this->timers->cancel($timer);
            }
        }
        $result = $wait->result();
        return \is_string($result)
            ? throw new LoopException("the loop cannot wait for this stream: $result")
            : $result === true;
    }

    private function wake(Wait $wait, bool|string $result): void
    {
        if ($wait->isPending()) {
            $wait->end($result);
            $slot = $this->slots[\spl_object_id($wait->fiber)] ?? null;
            if ($slot !== null && !isset($this->fresh[$slot])) {
                $this->enlist($slot, $wait->fiber);
            }
        }
    }

    /** Wakes the fibers whose stream or time has come. With $block, it first waits for one. */
    private function poll(bool $block): void
    {
        $delay = $block ? $this->timers->delay() : 0.0;
        if ($delay === \INF && $this->streams->isEmpty()) {
            throw new LoopException('deadlock: every task is in suspend() or await(), and nothing can wake one');
        }
        foreach ($this->streams->poll($this->bound($delay)) as [$wait, $result]) {
            $this->wake($wait, $result);
        }
        foreach ($this->timers->due() as $wait) {
            $this->wake($wait, false);
        }
    }

    /** Shortens a pause during which a job could be cancelled unheard. */
    private function bound(float $seconds): float
    {
        return $this->tasks?->needsChecks() ?? false ? \min($seconds, Tasks::CHECK_INTERVAL) : $seconds;
    }
}
