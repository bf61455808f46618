<?php

declare(strict_types=1);

namespace Wproto\Internal\Wire;

/** Cancellations and credit, noted as they are read, since the line's own turn comes only after its job. */
final class Controls
{
    /** @var array<array-key, true> by job key */
    private array $cancels = [];
    /** @var array<array-key, int|float> by job key, the credit that has come and is not yet collected */
    private array $credits = [];
    /** @var array<array-key, true> jobs whose owner will call forget(), so that their lines need not be kept */
    public array $claimed = [];
    /** Null unless the capability `nested` is in effect. */
    private ?Inbox $inbox = null;

    /** Says whether the line is used up. */
    public function note(string $line): bool
    {
        try {
            $request = Parser::whole($line, Protocol::DEFAULT_DEPTH);
        } catch (Failure) {
            // It is answered when its turn comes.
            return false;
        }
        $key = $request instanceof Request ? $request->target() : null;
        if ($key === null || !$request instanceof Request) {
            return false;
        }
        $bytes = $request->params['bytes'] ?? null;
        if ($request->method === 'rpc.cancel') {
            $this->cancels[$key] = true;
        } elseif (\is_int($bytes)) {
            $this->credits[$key] = ($this->credits[$key] ?? 0) + $bytes;
        }
        return isset($this->claimed[$key]);
    }

    public function collect(string $key): int|float
    {
        $bytes = $this->credits[$key] ?? 0;
        unset($this->credits[$key]);
        return $bytes;
    }

    public function forget(string $key): void
    {
        unset($this->cancels[$key], $this->credits[$key], $this->claimed[$key]);
        $this->inbox?->forget($key);
    }

    public function openInbox(): void
    {
        $this->inbox = new Inbox();
    }

    public function inbox(): ?Inbox
    {
        return $this->inbox;
    }

    public function claim(string $key): void
    {
        $this->claimed[$key] = true;
    }

    public function isClaimed(string $key): bool
    {
        return isset($this->claimed[$key]);
    }

    public function isCancelled(string $key): bool
    {
        return isset($this->cancels[$key]);
    }

    public function hasCancels(): bool
    {
        return $this->cancels !== [];
    }

    public function hasCredit(string $key): bool
    {
        return isset($this->credits[$key]);
    }

    /** @return list<array-key> the jobs that have a cancellation, credit or mail */
    public function keysWithNews(): array
    {
        return [...\array_keys($this->cancels + $this->credits), ...($this->inbox?->keysWithMail() ?? [])];
    }
}
