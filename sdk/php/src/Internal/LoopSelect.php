<?php

declare(strict_types=1);

namespace Wproto\Internal;

/** The streams that fibers wait for, and the one place where the loop blocks. */
final class LoopSelect
{
    private const INTERRUPTED = 'Unable to select [4]';
    /** A longer pause is taken in pieces, so that its microseconds fit the system call. */
    private const LONGEST = 1000.0;

    /** @var array<int, array{LoopWait, resource, bool}> by the wait's object id */
    private array $watches = [];

    /** @param resource $stream */
    public function add(LoopWait $wait, $stream, bool $write): void
    {
        $this->watches[\spl_object_id($wait)] = [$wait, $stream, $write];
    }

    public function remove(LoopWait $wait): void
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
     * @return list<array{LoopWait, bool|string}> the waits whose stream is ready, closed or (with why) unusable
     */
    public function poll(float $seconds): array
    {
        $micros = (int) \ceil(\min($seconds, self::LONGEST) * 1e6);
        if ($this->watches === []) {
            if ($micros > 0) {
                \usleep($micros);
            }
            return [];
        }
        $ready = self::select($this->watches, $micros);
        if (!\is_string($ready)) {
            return $ready;
        }
        // Only the fiber whose stream is at fault gets the error.
        $ended = [];
        foreach ($this->watches as $key => $watch) {
            $ready = self::select([$key => $watch], 0);
            \array_push($ended, ...(\is_string($ready) ? [[$watch[0], $ready]] : $ready));
        }
        return $ended;
    }

    /**
     * @param array<int, array{LoopWait, resource, bool}> $watches
     * @return list<array{LoopWait, true}>|string
     */
    private static function select(array $watches, int $micros): array|string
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
        $warning = '';
        $none = null;
        // Not @, which an application's error handler may ignore.
        \set_error_handler(static function (int $_, string $message) use (&$warning): bool {
            $warning = $message;
            return true;
        });
        try {
            \stream_select($reads, $writes, $none, \intdiv($micros, 1_000_000), $micros % 1_000_000);
            // @mago-expect analysis:avoid-catching-error
        } catch (\ValueError $e) {
            $warning = $warning === '' ? $e->getMessage() : $warning;
        } finally {
            \restore_error_handler();
        }
        if ($warning !== '') {
            return \str_contains($warning, self::INTERRUPTED) ? [] : $warning;
        }
        $ready = [];
        foreach (\array_keys($reads + $writes) as $key) {
            $ready[] = [$watches[(int) $key][0], true];
        }
        return $ready;
    }
}
