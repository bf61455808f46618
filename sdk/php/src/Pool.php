<?php

declare(strict_types=1);

namespace Wproto;

use Wproto\Exception\OutcomeException;
use Wproto\Internal\Client\Client;
use Wproto\Internal\Client\Launch;
use Wproto\Internal\Client\ServeTransport;
use Wproto\Internal\Client\SubmitsJobs;
use Wproto\Internal\Wire\Limits;
use Wproto\Internal\Wire\Protocol;

/**
 * Runs jobs on workers of any language, through a "wproto serve" that it starts. Submitted jobs outlive the script.
 *
 * A job's options go by name: id, timeout (seconds), name, tag, pool, watch, capture, outputFile, onProgress, onLog
 * and onOutput.
 */
final class Pool
{
    use SubmitsJobs;

    /** @var list<string> */
    private readonly array $argv;
    /** @var array<array-key, string> */
    private readonly array $env;
    private readonly ?string $dir;
    private ServeTransport $serve;
    private Client $client;
    private bool $closed = false;

    /**
     * Returns once the workers are ready.
     *
     * @param list<string> $command the worker's program and arguments; none for a pool that only runs commands
     * @param int $workers 0 is one for each CPU
     * @param array<string, string>|null $env added to this process's environment
     * @param list<string> $flags more flags for wproto serve
     * @param Loop|null $loop needed only by fibers that are not tasks of a running loop
     * @throws OutcomeException if the workers cannot start
     */
    public function __construct(
        array $command = [],
        int $workers = 0,
        ?string $dir = null,
        ?array $env = null,
        array $flags = [],
        private readonly ?Loop $loop = null,
    ) {
        if ($workers < 0) {
            throw new \InvalidArgumentException("workers must be 0 or more, not $workers");
        }
        $size = $workers > 0 ? ['-j', (string) $workers] : [];
        $worker = $command ? ['--', ...$command] : [];
        $this->argv = [Launch::binary(), 'serve', '--daemon', ...$size, ...$flags, ...$worker];
        $this->env = ($env ?? []) + Launch::environment();
        $this->dir = $dir === null ? (\getcwd() ?: null) : Launch::absolute($dir);
        $this->connect();
    }

    /** Sets the path of the wproto command. With null it is WPROTO_BIN, or is looked for on PATH. */
    public static function setBinary(?string $path): void
    {
        Launch::setBinary($path);
    }

    public function resize(int $workers): void
    {
        $this->client()->control('rpc.resize', ['workers' => $workers]);
    }

    /** Waits for the open jobs, and then for the workers to exit. Later jobs are rejected. */
    public function close(): void
    {
        $this->closed = true;
        if (!$this->client->isInherited()) {
            $this->client->finish();
            $this->serve->close($this->client);
        }
    }

    /** False once the pool has been closed, or its "wproto serve" is known to have died. */
    public function isOpen(): bool
    {
        return !$this->closed && ($this->client->isInherited() || $this->client->isOpen());
    }

    /** A forked child gets a pool of its own. */
    private function client(): Client
    {
        if ($this->client->isInherited()) {
            $this->closed ? throw new OutcomeException('the pool is closed', -32054) : $this->connect();
        }
        return $this->client;
    }

    private function connect(): void
    {
        $limits = new Limits();
        $serve = new ServeTransport($this->argv, $this->dir, $this->env, $limits, $this->loop);
        $client = new Client($serve, $limits);
        try {
            $welcome = (array) $client->control('rpc.initialize', [
                'protocol' => Protocol::VERSION,
                'capabilities' => ['pool', 'cancel', 'items', 'progress', 'log', 'blobs', 'stored'],
            ]);
        } finally {
            $serve->reap();
        }
        $theirs = (array) ($welcome['limits'] ?? []);
        $limits->line = (int) ($theirs['line'] ?? $limits->line);
        $limits->blob = (int) ($theirs['blob'] ?? $limits->blob);
        $limits->depth = (int) ($theirs['depth'] ?? $limits->depth);
        $limits->refs = true;
        $stores = \in_array('stored', (array) ($welcome['capabilities'] ?? []), true);
        $client->configure((int) ($welcome['concurrency'] ?? 1), $stores);
        [$this->serve, $this->client] = [$serve, $client];
    }
}
