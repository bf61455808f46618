<?php

declare(strict_types=1);

namespace Wproto\Internal\Task;

use Wproto\Internal\Engine;
use Wproto\ThreadException;
use Wproto\Worker;

/** The worker behind every Thread. It holds no application state, and forks each task if this PHP can. */
final class TaskWorker
{
    /** Reserved, so that a queue can refuse it by name: its params are serialized code. */
    public const METHOD = 'wproto.task';

    public static function serve(): never
    {
        $secret = \getenv(Parcel::SECRET) ?: throw new ThreadException('only Wproto\Thread starts this script');
        \putenv(Parcel::SECRET);
        unset($_SERVER[Parcel::SECRET], $_ENV[Parcel::SECRET]);
        // Or each fork would compile them.
        \array_map(\class_exists(...), [Sources::class, Shell::class, Closures::class, \Wproto\Runnable::class]);
        CodeStream::register();
        $forks = self::canFork();
        (new Worker(isolate: $forks))
            ->handle('forks', static fn (): bool => $forks)
            ->handle(
                self::METHOD,
                static fn (string $parcel, string $signature) => self::run($parcel, $signature, $secret),
            )
            ->run();
    }

    private static function run(string $parcel, string $signature, string $secret): mixed
    {
        if (\function_exists('pcntl_signal')) {
            // A task meets SIGTERM as any script does.
            \pcntl_signal(\SIGTERM, \SIG_DFL);
        }
        try {
            return Parcel::open($parcel, $signature, $secret)->run();
        } catch (\Throwable $error) {
            \file_put_contents('php://stderr', "Uncaught $error\n");
            throw $error;
        }
    }

    private static function canFork(): bool
    {
        try {
            new Engine();
            return true;
        } catch (\RuntimeException) {
            return false;
        }
    }
}
