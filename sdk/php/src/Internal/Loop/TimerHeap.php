<?php

declare(strict_types=1);

namespace Wproto\Internal\Loop;

/** Waits by deadline, on the monotonic clock. */
final class TimerHeap
{
    /** @var \SplMinHeap<array{float, int}> deadline and key; a cancelled timer stays until it surfaces or is swept */
    private \SplMinHeap $heap;
    /** @var array<int, Wait> */
    private array $live = [];
    private int $lastKey = 0;

    public function __construct()
    {
        $this->heap = new \SplMinHeap();
    }

    public static function now(): float
    {
        return (float) \hrtime(true) / 1e9;
    }

    /** Returns the key for cancel(). */
    public function add(Wait $wait, float $seconds): int
    {
        $this->live[++$this->lastKey] = $wait;
        $this->heap->insert([self::now() + $seconds, $this->lastKey]);
        return $this->lastKey;
    }

    public function cancel(int $key): void
    {
        unset($this->live[$key]);
        if (\count($this->heap) > 2 * \count($this->live) + 1024) {
            $old = $this->heap;
            $this->heap = new \SplMinHeap();
            foreach ($old as $timer) {
                if (isset($this->live[$timer[1]])) {
                    $this->heap->insert($timer);
                }
            }
        }
    }

    /** Seconds until the first deadline: 0 if it has passed, INF if there is none. */
    public function delay(): float
    {
        while (!$this->heap->isEmpty()) {
            [$deadline, $key] = $this->heap->top();
            if (isset($this->live[$key])) {
                return \max(0.0, $deadline - self::now());
            }
            $this->heap->extract();
        }
        return \INF;
    }

    /** @return list<Wait> the waits whose deadline has passed, which it forgets */
    public function due(): array
    {
        $due = [];
        while ($this->delay() <= 0.0) {
            $key = $this->heap->extract()[1];
            $due[] = $this->live[$key];
            unset($this->live[$key]);
        }
        return $due;
    }
}
