<?php

declare(strict_types=1);

namespace Wproto\Internal\Wire;

/**
 * Stream calls that may fail, kept from the application's error handler, which could throw or ignore "@". Waits are in
 * Select.
 */
final class Streams
{
    public const PIPE = 0o010000;
    public const SOCKET = 0o140000;

    /** @var resource|null a duplicate of stderr, which outlasts the application's fclose(STDERR) */
    private static mixed $stderr = null;

    /**
     * @template T
     * @param \Closure(): T $call
     * @return T
     */
    public static function quietly(\Closure $call): mixed
    {
        \set_error_handler(static fn (): bool => true);
        try {
            return $call();
        } finally {
            \restore_error_handler();
        }
    }

    /** @return resource|null an unbuffered duplicate that programs do not inherit, or null if it is not open */
    public static function open(int $descriptor, string $mode): mixed
    {
        $duplicate = Libc::load()?->nextDuplicate($descriptor) ?? -1;
        $stream = self::quietly(static fn (): mixed => \fopen("php://fd/$descriptor", $mode));
        if ($stream === false) {
            return null;
        }
        Libc::load()?->closeOnExec($duplicate);
        \stream_set_read_buffer($stream, 0);
        \stream_set_timeout($stream, -1);
        return $stream;
    }

    /**
     * @param int $kind PIPE or SOCKET
     * @return resource|null the descriptor, only if it is the one that the host offered
     */
    public static function offered(int $descriptor, string $mode, mixed $inode, int $kind): mixed
    {
        $stream = \is_string($inode) ? self::open($descriptor, $mode) : null;
        $stat = $stream === null ? false : \fstat($stream);
        $isKind = $stat !== false && ($stat['mode'] & 0o170000) === $kind;
        if (!$isKind || \sprintf('%u', $stat['ino']) !== $inode) {
            return null;
        }
        if ($descriptor > 2) {
            Libc::load()?->closeOnExec($descriptor);
        }
        return $stream;
    }

    /** @param resource $stream */
    public static function isSocket(mixed $stream): bool
    {
        return \str_contains(\stream_get_meta_data($stream)['stream_type'], 'socket');
    }

    /** Whether a pipe to a child process is open. As it exits, PHP waits for the child of each popen(). */
    public static function hasChildPipe(): bool
    {
        foreach (\get_resources('stream') as $stream) {
            $about = \stream_get_meta_data($stream);
            if ($about['stream_type'] === 'STDIO' && !\array_key_exists('uri', $about)) {
                return true;
            }
        }
        return false;
    }

    public static function keepStderr(): void
    {
        self::$stderr ??= self::open(2, 'w');
    }

    public static function toStderr(string $text): void
    {
        $stream = self::$stderr ?? \STDERR;
        if (\is_resource($stream)) {
            self::quietly(static fn (): mixed => \fwrite($stream, $text));
        }
    }

    /** Writes a line of the SDK's own to stderr. */
    public static function log(string $text): void
    {
        self::toStderr("wproto: $text\n");
    }
}
