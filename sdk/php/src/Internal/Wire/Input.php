<?php

declare(strict_types=1);

namespace Wproto\Internal\Wire;

/** The stream that a wire comes in on, and how to wait for it: poll for a moment while that pays, then sleep. */
final class Input
{
    /** Falling asleep and being woken takes about this long. */
    private const POLL_NANOS = 25_000;
    private const MAX_PENALTY = 255;

    /** How many waits are still to go without polling. Each miss doubles the penalty, and each hit halves it. */
    private int $skips = 0;
    private int $penalty = 0;
    /** Whether stream_select() takes the stream. */
    private readonly bool $watchable;
    private readonly \Closure $ignore;

    /**
     * @param resource $stream
     * @param bool $owned whether no other program reads it, so that it can be non-blocking and a poll is just a read
     */
    public function __construct(public readonly mixed $stream, private readonly bool $owned = false)
    {
        $this->watchable = Select::canWatch($stream);
        $this->ignore = static fn (): bool => true;
        if ($owned) {
            \stream_set_blocking($stream, false);
        }
    }

    /**
     * Reads once. Returns '' if the time ran out or a signal came, and null at the end of the stream.
     *
     * @param float|null $seconds null sets no bound
     * @param (\Closure(): bool)|null $beforeSleep returns false to end the wait
     */
    public function read(int $size, ?float $seconds, ?\Closure $beforeSleep = null): ?string
    {
        if ($seconds === 0.0) {
            return $this->owned || $this->wait(0.0) ? $this->take($size) : '';
        }
        if ($this->skips > 0) {
            $this->skips--;
        } else {
            $until = 0;
            do {
                $chunk = $this->owned || $this->wait(0.0) ? $this->take($size) : '';
                if ($chunk !== '') {
                    $this->penalty >>= 1;
                    return $chunk;
                }
                $now = \hrtime(true);
                $until = $until ?: $now + self::POLL_NANOS;
            } while ($now < $until);
            $this->penalty = \min(2 * $this->penalty + 1, self::MAX_PENALTY);
            $this->skips = $this->penalty;
        }
        if ($beforeSleep !== null && !$beforeSleep()) {
            return '';
        }
        return $this->wait($seconds) ? $this->take($size) : '';
    }

    private function take(int $size): ?string
    {
        $chunk = (string) @\fread($this->stream, $size);
        return $chunk === '' && \feof($this->stream) ? null : $chunk;
    }

    /** PHP restarts a read that a signal interrupts, so the waiting is done in select. */
    private function wait(?float $seconds): bool
    {
        $read = [$this->stream];
        $none = null;
        if (!$this->watchable) {
            $write = [];
            return Select::wait($read, $write, $seconds);
        }
        \set_error_handler($this->ignore);
        $ready = $seconds === null
            ? \stream_select($read, $none, $none, null)
            : \stream_select($read, $none, $none, 0, (int) ($seconds * 1e6));
        \restore_error_handler();
        return (bool) $ready;
    }
}
