<?php

declare(strict_types=1);

namespace Wproto;

use Wproto\Exception\OutcomeException;
use Wproto\Internal\Client\Call;
use Wproto\Internal\Client\Client;

/** A job that was submitted. Dropping the handle does not stop the job. */
final class Handle
{
    /** @internal */
    public function __construct(private readonly Client $client, private readonly Call $call)
    {
    }

    /** "pending", "running" (known only with the option watch), or the outcome's status. It never waits. */
    public function status(): string
    {
        if ($this->wait(0.0)) {
            return $this->call->error()?->status ?? 'completed';
        }
        return $this->call->pid() === null ? 'pending' : 'running';
    }

    /** The job's process, once it has started. It needs the option watch. */
    public function pid(): ?int
    {
        $this->wait(0.0);
        return $this->call->pid();
    }

    /**
     * Waits for the job to start, and returns its pid. It needs the option watch.
     *
     * @throws OutcomeException if the job ends without starting
     */
    public function awaitStart(): int
    {
        $call = $this->call;
        if ($call->options?->watch !== true) {
            throw new \LogicException('awaitStart() needs a job that was submitted with watch: true');
        }
        $this->client->wait($call, null, static fn (): bool => $call->pid() !== null);
        return $call->pid() ?? throw $call->error() ?? new \RuntimeException('the pool did not report the start');
    }

    /** Says whether the job has ended, after waiting at most $timeout seconds. It never stops the job. */
    public function wait(?float $timeout = null): bool
    {
        return $this->client->wait($this->call, $timeout);
    }

    /**
     * Waits for the outcome. It can be read any number of times.
     *
     * @throws OutcomeException unless the job completed
     */
    public function result(): mixed
    {
        return $this->client->result($this->call);
    }

    /** What result() would throw, or null if the job completed or has not ended. It never waits. */
    public function error(): ?OutcomeException
    {
        $this->wait(0.0);
        return $this->call->error();
    }

    /** What the job has printed so far, up to 16 MiB. It needs the option capture. */
    public function stdout(): string
    {
        $this->wait(0.0);
        return $this->call->capture('stdout')?->text() ?? '';
    }

    /** As stdout(). */
    public function stderr(): string
    {
        $this->wait(0.0);
        return $this->call->capture('stderr')?->text() ?? '';
    }

    /**
     * @internal What the job has printed since the last call, which then no longer counts against the limit.
     * @param 'stdout'|'stderr' $stream
     */
    public function news(string $stream): string
    {
        $this->wait(0.0);
        return $this->call->capture($stream)?->news() ?? '';
    }

    /** Has the job stopped, by force if need be. It does not wait for that. */
    public function cancel(): void
    {
        $this->client->cancel($this->call);
    }

    /** Sends a signal such as "SIGSTOP". False if the job is not running, or shares its process. */
    public function signal(string $name): bool
    {
        if ($this->call->isDone()) {
            return false;
        }
        try {
            $this->client->control('rpc.signal', ['id' => $this->call->id, 'signal' => $name]);
            return true;
        } catch (OutcomeException $e) {
            return $e->status === 'failed' ? throw new \InvalidArgumentException($e->getMessage(), 0, $e) : false;
        }
    }
}
