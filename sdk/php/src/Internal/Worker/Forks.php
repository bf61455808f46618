<?php

declare(strict_types=1);

namespace Wproto\Internal\Worker;

use Wproto\Internal\Wire\Streams;

/** Tells the process that owns the wire from the children that the application forks. */
final class Forks
{
    /** No system forks PHP this fast: it takes over 100 µs. */
    public const TOO_QUICK_NANOS = 20_000;

    private static int $owner = 0;
    private static bool $inChild = false;

    /** Makes a process the owner, by default this one, and returns the one before. */
    public static function claim(?int $pid = null): int
    {
        $before = self::$owner;
        self::$owner = $pid ?? (int) \getmypid();
        self::$inChild = \getmypid() !== self::$owner;
        return $before;
    }

    /** The clock spares small items a system call: a fork would have left a gap since the last question. */
    public static function inChild(): bool
    {
        /** @var int|float $askedAt */
        static $askedAt = 0;
        $before = $askedAt;
        $askedAt = \hrtime(true);
        if ($askedAt - $before > self::TOO_QUICK_NANOS) {
            self::$inChild = \getmypid() !== self::$owner;
        }
        return self::$inChild;
    }

    /** Ends a child that has come back from the application's code, with or without an error. */
    public static function endChild(?\Throwable $error = null): void
    {
        if (!self::inChild()) {
            return;
        }
        if ($error !== null) {
            Streams::log("a forked child failed: $error");
        }
        self::exitWithoutCleanup($error === null ? 0 : 255);
    }

    /** In a child's handler for SIGTERM, which it has only inherited: does what the signal does to any script. */
    public static function terminateChild(): void
    {
        if (\function_exists('posix_kill')) {
            \pcntl_signal(\SIGTERM, \SIG_DFL);
            \posix_kill((int) \getmypid(), \SIGTERM);
        } else {
            self::exitWithoutCleanup(128 + \SIGTERM);
        }
    }

    /**
     * In a child that is exiting: keeps PHP from unwinding the fibers of other jobs, whose finally blocks would run.
     * PHP destructs the newest global first, and nothing after an exit, which with a string keeps the status.
     */
    public static function spareFibers(): void
    {
        $GLOBALS[self::class] = new class {
            public function __destruct()
            {
                exit('');
            }
        };
    }

    /** Exits without PHP's clean-up, which would close the parent's connections and delete its temporary files. */
    private static function exitWithoutCleanup(int $status): never
    {
        if (\function_exists('pcntl_exec')) {
            Streams::quietly(static fn (): mixed => \pcntl_exec('/bin/sh', ['-c', "exit $status"]));
        }
        exit($status);
    }
}
