<?php

declare(strict_types=1);

namespace Wproto\Internal\Client;

use Wproto\Exception\OutcomeException;

/** What a Client knows of one request. */
final class Call
{
    private bool $done = false;
    /** A queue has the job, so it no longer depends on this script. */
    private bool $stored = false;
    private mixed $result = null;
    private ?OutcomeException $error = null;
    private ?int $pid = null;
    /** @var list<array{mixed, int}> the items that are not yet taken, each with its cost in credit */
    private array $items = [];
    /** @var array<string, Capture> by stream, once it has had output */
    private array $captures = [];
    /** The job is being cancelled for this reason, and ends with it whatever its own outcome. */
    private ?OutcomeException $fault = null;
    /** Credit that was used and is not yet returned. */
    private int $owed = 0;
    /** @var array<int, \Closure(): void> called at any news */
    private array $wakers = [];

    public function __construct(public readonly int $id, public readonly ?Options $options)
    {
    }

    public function end(mixed $result, ?OutcomeException $error): void
    {
        $this->done = true;
        $this->result = $result;
        $this->error = $this->fault ?? $error;
        if ($this->wakers) {
            $this->wake();
        }
    }

    public function isDone(): bool
    {
        return $this->done;
    }

    /** @throws OutcomeException */
    public function result(): mixed
    {
        return $this->error === null ? $this->result : throw $this->error;
    }

    public function error(): ?OutcomeException
    {
        return $this->error;
    }

    public function setFault(OutcomeException $fault): void
    {
        $this->fault ??= $fault;
    }

    public function markStored(): void
    {
        $this->stored = true;
    }

    public function isStored(): bool
    {
        return $this->stored;
    }

    public function markStarted(int $pid): void
    {
        $this->pid = $pid;
    }

    public function pid(): ?int
    {
        return $this->pid;
    }

    public function addItem(mixed $value, int $cost): void
    {
        if ($this->fault === null) {
            $this->items[] = [$value, $cost];
        }
    }

    public function hasItems(): bool
    {
        return $this->items !== [];
    }

    /** @return list<array{mixed, int}> */
    public function takeItems(): array
    {
        $items = $this->items;
        $this->items = [];
        return $items;
    }

    /** False if this takes the capture over its limit. */
    public function addOutput(string $stream, string $bytes): bool
    {
        if ($this->fault !== null) {
            return true;
        }
        $this->captures[$stream] ??= new Capture();
        return $this->captures[$stream]->add($bytes);
    }

    public function capture(string $stream): ?Capture
    {
        return $this->captures[$stream] ?? null;
    }

    /** Counts credit that was used, and gives what is now due to be returned, if any. */
    public function owe(int $cost): int
    {
        $this->owed += $cost;
        if ($this->owed < Options::CREDIT / 4 || $this->done) {
            return 0;
        }
        $due = $this->owed;
        $this->owed = 0;
        return $due;
    }

    /** @param \Closure(): void $waker */
    public function addWaker(int $id, \Closure $waker): void
    {
        $this->wakers[$id] = $waker;
    }

    public function removeWaker(int $id): void
    {
        unset($this->wakers[$id]);
    }

    public function wake(): void
    {
        foreach ($this->wakers as $waker) {
            $waker();
        }
    }
}
