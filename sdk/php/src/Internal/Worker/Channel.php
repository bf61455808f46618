<?php

declare(strict_types=1);

namespace Wproto\Internal\Worker;

use Wproto\Internal\Client\Client;
use Wproto\Internal\Wire\Payload;
use Wproto\Internal\Wire\Record;

/** What a running job can tell its host, and hear from it. A key is a job's id as JSON text. */
interface Channel
{
    /** The key of the job whose code is running, if any. */
    public function current(): ?string;

    /** Never blocks. */
    public function isCancelled(?string $key): bool;

    /** Waits at most that long for news of the job, and says whether it is cancelled. */
    public function pause(?string $key, float $seconds): bool;

    public function progress(?string $key, int|float $done, int|float|null $total, string $message): void;

    public function log(?string $key, Record $record): void;

    /**
     * A client for the job's nested jobs.
     *
     * @throws \LogicException if it can have none
     */
    public function client(?string $key): Client;

    /** Runs a handler's generator to its end, and returns the job's result. */
    public function items(?string $key, \Generator $items, mixed $credit): string|Payload;
}
