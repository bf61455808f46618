<?php

declare(strict_types=1);

namespace Wproto;

use Wproto\Exception\CancelledException;

/** The context of a running job. Labels that the caller left out are empty strings. */
final class Job
{
    /** Which try this is, from 1. */
    public readonly int $attempt;
    public readonly string $name;
    public readonly string $tag;
    /** The caller's W3C trace context. */
    public readonly string $traceparent;
    private readonly ?float $deadline;

    /**
     * @internal
     * @param int|float|string|null $id the request's id, unique only within this worker; null for a notification
     * @param array<array-key, mixed> $meta
     * @param (\Closure(float): bool)|null $awaitCancel waits at most that many seconds, and says if it was cancelled
     */
    public function __construct(
        public readonly int|float|string|null $id,
        public readonly string $method,
        array $meta = [],
        private readonly ?\Closure $awaitCancel = null,
    ) {
        $attempt = $meta['attempt'] ?? null;
        $name = $meta['name'] ?? null;
        $tag = $meta['tag'] ?? null;
        $traceparent = $meta['traceparent'] ?? null;
        $timeout = $meta['timeout'] ?? null;
        $this->attempt = \is_int($attempt) ? $attempt : 1;
        $this->name = \is_string($name) ? $name : '';
        $this->tag = \is_string($tag) ? $tag : '';
        $this->traceparent = \is_string($traceparent) ? $traceparent : '';
        $this->deadline = \is_int($timeout) || \is_float($timeout) ? self::now() + $timeout / 1e3 : null;
    }

    /** Seconds until the host stops the job, or null if it has no time limit. */
    public function timeLeft(): ?float
    {
        return $this->deadline === null ? null : \max(0.0, $this->deadline - self::now());
    }

    /** Whether the host has asked the job to stop. Never blocks. */
    public function isCancelled(): bool
    {
        return $this->awaitCancel !== null && ($this->awaitCancel)(0.0);
    }

    /** @throws CancelledException */
    public function throwIfCancelled(): void
    {
        if ($this->isCancelled()) {
            throw new CancelledException();
        }
    }

    /** @throws CancelledException as soon as the job is cancelled */
    public function sleep(float $seconds): void
    {
        $end = self::now() + $seconds;
        do {
            // An hour at most, so that INF is a valid length.
            $wait = \min(3600.0, \max(0.0, $end - self::now()));
            if ($this->awaitCancel === null) {
                \usleep(\max(0, (int) ($wait * 1e6)));
            } elseif (($this->awaitCancel)($wait)) {
                throw new CancelledException();
            }
        } while (self::now() < $end);
    }

    private static function now(): float
    {
        return (float) \hrtime(true) / 1e9;
    }
}
