<?php

declare(strict_types=1);

namespace Wproto\Internal\Thread;

use Wproto\Internal\Isolation\Engine;
use Wproto\Runnable;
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
        self::setVariable(Parcel::SECRET, null);
        // Or each fork would compile them.
        $classes = [Sources::class, ObjectShell::class, ClosureShell::class, Settings::class, Archives::class];
        \array_map(\class_exists(...), [...$classes, Starter::class, Runnable::class]);
        CodeStream::register();
        [$forks, $refusal] = self::tryEngine();
        (new Worker(isolate: $forks))
            ->handle('describe', static fn (): string => Interpreter::describe($forks, $refusal))
            ->handle(
                self::METHOD,
                static fn (string $parcel, string $signature) => self::run($parcel, $signature, $secret),
            )
            ->run();
    }

    /** Prints a last line with what the method of this name returns, for a starter that has no pool to ask. */
    public static function describe(): void
    {
        echo "\n", Interpreter::describe(false);
    }

    /** Sets a variable of the environment, or with null removes it. */
    public static function setVariable(string $name, ?string $value): void
    {
        // Where it is disabled, the script has changed nothing either.
        if (\function_exists('putenv')) {
            \putenv($value === null ? $name : "$name=$value");
        }
        unset($_SERVER[$name], $_ENV[$name]);
        if ($value !== null) {
            $_SERVER[$name] = $_ENV[$name] = $value;
        }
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

    /** @return array{bool, string|null} whether tasks can be forks, and why not if this PHP has the extensions */
    private static function tryEngine(): array
    {
        try {
            new Engine();
            return [true, null];
        } catch (\UnexpectedValueException $error) {
            return [false, $error->getMessage()];
        } catch (\RuntimeException) {
            return [false, null];
        }
    }
}
