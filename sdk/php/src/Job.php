<?php

declare(strict_types=1);

namespace Wproto;

use Psr\Log\LoggerInterface;
use Wproto\Exception\CancelledException;
use Wproto\Internal\Client\Client;
use Wproto\Internal\Client\SubmitsJobs;
use Wproto\Internal\Wire\Record;
use Wproto\Internal\Worker\Application;

/**
 * The context of a running job. Labels that the caller left out are empty strings.
 *
 * It runs nested jobs as a Pool runs jobs. They are cancelled when this job ends, and any wait for one throws
 * CancelledException if this job is cancelled.
 */
final class Job
{
    use SubmitsJobs;

    /** Which try this is, from 1. */
    public readonly int $attempt;
    public readonly string $name;
    public readonly string $tag;
    /** The caller's W3C trace context. */
    public readonly string $traceparent;
    private readonly ?float $deadline;
    private float $nextProgress = 0.0;
    private ?Client $client = null;

    /**
     * @internal
     * @param int|float|string|null $id the request's id, unique only within this worker; null for a notification
     * @param array<array-key, mixed> $meta
     * @param string|null $key the id as JSON text
     */
    public function __construct(
        public readonly int|float|string|null $id,
        public readonly string $method,
        array $meta,
        private readonly Application $app,
        private readonly ?string $key,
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
        return $this->app->channel()->isCancelled($this->key);
    }

    /** @throws CancelledException */
    public function throwIfCancelled(): void
    {
        if ($this->isCancelled()) {
            throw new CancelledException();
        }
    }

    /**
     * With concurrency above 1, other jobs run meanwhile.
     *
     * @throws CancelledException as soon as the job is cancelled
     */
    public function sleep(float $seconds): void
    {
        $end = self::now() + $seconds;
        do {
            if ($this->app->channel()->pause($this->key, \max(0.0, $end - self::now()))) {
                throw new CancelledException();
            }
        } while (self::now() < $end);
    }

    /** Cheap to call often: a report within 50 ms of the last is left out, unless $done has reached $total. */
    public function progress(int|float $done, int|float|null $total = null, string $message = ''): void
    {
        $now = self::now();
        $due = $now >= $this->nextProgress || ($total !== null && $done >= $total);
        if ($due && \is_finite((float) $done) && \is_finite((float) $total)) {
            $this->nextProgress = $now + 0.05;
            $this->app->channel()->progress($this->key, $done, $total, $message);
        }
    }

    /**
     * @param string $level trace, debug, info, warn or error, or one of PSR-3's
     * @param array<array-key, mixed> $fields a value with no JSON form is described instead
     */
    public function log(string $level, string $message, array $fields = []): void
    {
        $this->app->channel()->log($this->key, new Record($level, $message, $fields));
    }

    /** A PSR-3 logger for this job. Needs psr/log. */
    public function logger(): LoggerInterface
    {
        return $this->app->logger(fn (): ?string => $this->key);
    }

    /** The worker's loop. */
    public function loop(): Loop
    {
        return $this->app->loop();
    }

    private function client(): Client
    {
        return $this->client ??= $this->app->channel()->client($this->key);
    }

    private static function now(): float
    {
        return (float) \hrtime(true) / 1e9;
    }
}
