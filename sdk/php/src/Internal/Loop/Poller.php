<?php

declare(strict_types=1);

namespace Wproto\Internal\Loop;

use Wproto\Internal\Wire\Select;

/** The streams that fibers wait for, and the one place where the loop blocks. */
final class Poller
{
    /** A longer pause is taken in pieces, so that its microseconds fit the system call. */
    private const LONGEST = 1000.0;

    /** @var array<int, array{Wait, resource, bool}> by the wait's object id */
    private array $watches = [];

    /** @param resource $stream */
    public function add(Wait $wait, $stream, bool $write): void
    {
        $this->watches[\spl_object_id($wait)] = [$wait, $stream, $write];
    }

    public function remove(Wait $wait): void
    {
        unset($this->watches[\spl_object_id($wait)]);
    }

    public function isEmpty(): bool
    {
        return $this->watches === [];
    }

    /**
     * Blocks for up to $seconds; a signal ends the pause early.
     *
     * @return list<array{Wait, bool|string}> the waits whose stream is ready, closed or (with why) unusable
     */
    public function poll(float $seconds): array
    {
        if ($this->watches === []) {
            Select::sleep(\min($seconds, self::LONGEST));
            return [];
        }
        $ready = self::select($this->watches, $seconds);
        if (!\is_string($ready)) {
            return $ready;
        }
        // Only the fiber whose stream is at fault gets the error.
        $ended = [];
        foreach ($this->watches as $key => $watch) {
            $ready = self::select([$key => $watch], 0.0);
            \array_push($ended, ...(\is_string($ready) ? [[$watch[0], $ready]] : $ready));
        }
        return $ended;
    }

    /**
     * @param array<int, array{Wait, resource, bool}> $watches
     * @return list<array{Wait, true}>|string
     */
    private static function select(array $watches, float $seconds): array|string
    {
        $reads = $writes = $closed = [];
        foreach ($watches as $key => [$wait, $stream, $write]) {
            if (\get_resource_type($stream) === 'Unknown') {
                $closed[] = [$wait, true];
            } elseif ($write) {
                $writes[$key] = $stream;
            } else {
                $reads[$key] = $stream;
            }
        }
        if ($closed !== []) {
            return $closed;
        }
        $problem = Select::attempt($reads, $writes, $seconds);
        if ($problem !== null) {
            return $problem;
        }
        $ready = [];
        foreach (\array_keys($reads + $writes) as $key) {
            $ready[] = [$watches[(int) $key][0], true];
        }
        return $ready;
    }
}
