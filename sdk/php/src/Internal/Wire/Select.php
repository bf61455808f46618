<?php

declare(strict_types=1);

namespace Wproto\Internal\Wire;

/** Waits for streams. PHP's stream_select() refuses a descriptor from 1024 up, and PHP has nothing in its place. */
final class Select
{
    public const TOO_HIGH = "its descriptor is too high for PHP's stream_select(), which stops at 1,024 open files";
    private const INTERRUPTED = 'Unable to select [4]';
    private const SHORTEST_NAP = 0.00005;
    private const LONGEST_NAP = 0.01;

    private static float $nap = self::SHORTEST_NAP;
    /** The sum of the streams' positions at the last nap. */
    private static int $position = 0;

    /**
     * Waits for streams of the SDK's own, and leaves in the arrays those worth trying. A signal ends the wait. Streams
     * that are too high to watch are polled: they become non-blocking, so a read or a write may then move nothing.
     *
     * @param array<array-key, resource> $read
     * @param array<array-key, resource> $write
     * @param float|null $seconds null sets no bound
     * @return bool whether any is left
     */
    public static function wait(array &$read, array &$write, ?float $seconds): bool
    {
        $streams = [...$read, ...$write];
        $problem = self::attempt($read, $write, $seconds);
        if ($problem === self::TOO_HIGH) {
            self::sleep(self::nap($streams, $seconds));
        } elseif ($problem !== null) {
            throw new \RuntimeException("cannot wait for a stream: $problem");
        }
        return $read !== [] || $write !== [];
    }

    /**
     * Readies streams for polling, and gives the seconds until the next try, which grow while no byte moves.
     *
     * @param array<array-key, resource> $streams
     */
    public static function nap(array $streams, ?float $most): float
    {
        $position = 0;
        foreach ($streams as $stream) {
            \stream_set_blocking($stream, false);
            $position += (int) \ftell($stream);
        }
        if ($most === 0.0) {
            return 0.0;
        }
        self::$nap = $position === self::$position ? \min(2 * self::$nap, self::LONGEST_NAP) : self::SHORTEST_NAP;
        self::$position = $position;
        return \min(self::$nap, $most ?? \INF);
    }

    /** Waits for no stream. A signal ends the wait. */
    public static function sleep(float $seconds): void
    {
        $micros = (int) \ceil($seconds * 1e6);
        if ($micros > 0) {
            \usleep($micros);
        }
    }

    /** @param resource $stream */
    public static function canWatch(mixed $stream): bool
    {
        [$read, $write] = [[$stream], []];
        return self::attempt($read, $write, 0.0) === null;
    }

    /**
     * Leaves in the arrays the streams that are ready, or leaves them all and says why it cannot tell.
     *
     * @param array<array-key, resource> $read
     * @param array<array-key, resource> $write
     */
    public static function attempt(array &$read, array &$write, ?float $seconds): ?string
    {
        // PHP 8.1 warns of a high descriptor, and then waits without it.
        if (\PHP_VERSION_ID < 80200 && $seconds !== 0.0) {
            [$reads, $writes] = [$read, $write];
            $problem = self::attempt($reads, $writes, 0.0);
            if ($problem !== null) {
                return $problem;
            }
        }
        [$reads, $writes, $none, $warning] = [$read, $write, null, null];
        $micros = $seconds === null ? null : (int) \ceil(\max(0.0, \min($seconds, 1000.0)) * 1e6);
        // Not @, which an application's error handler may ignore.
        \set_error_handler(static function (int $_, string $message) use (&$warning): bool {
            $warning = $message;
            return true;
        });
        try {
            \stream_select($reads, $writes, $none, $micros === null ? null : 0, $micros);
            // @mago-expect analysis:avoid-catching-error
        } catch (\ValueError $error) {
            $warning ??= $error->getMessage();
        } finally {
            \restore_error_handler();
        }
        if ($warning === null) {
            [$read, $write] = [$reads, $writes];
        } elseif (\str_contains($warning, self::INTERRUPTED)) {
            $read = $write = [];
        } else {
            return \str_contains($warning, 'FD_SETSIZE') ? self::TOO_HIGH : $warning;
        }
        return null;
    }
}
