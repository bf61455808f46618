<?php

declare(strict_types=1);

namespace Wproto\Internal\Thread;

use Wproto\Handle;
use Wproto\Internal\Client\Launch;
use Wproto\Internal\Wire\Streams;
use Wproto\Pool;
use Wproto\ThreadException;

/** Starts tasks: on the pool that all threads share, or detached. */
final class Starter
{
    /** More workers than a machine can hold, so that no task queues. */
    private const WORKERS = 32768;

    public static ?string $bootstrap = null;
    /** In a task, the auto_prepend_file that its script ran. */
    public static ?string $prepend = null;
    private static ?string $secret = null;
    private static ?Pool $pool = null;
    private static ?Interpreter $php = null;

    public static function setSecret(?string $secret): void
    {
        // The old pool's tasks run on, and it ends after them.
        [self::$secret, self::$pool] = [$secret, null];
    }

    /** The file that was set, or else the first Composer autoloader that this process loaded. */
    public static function bootstrap(): ?string
    {
        if (self::$bootstrap !== null) {
            return self::$bootstrap;
        }
        foreach (\get_included_files() as $file) {
            if (\str_ends_with($file, '/composer/autoload_real.php')) {
                return \dirname($file, 2) . '/autoload.php';
            }
        }
        return null;
    }

    /** The auto_prepend_file that a task runs. A web server's belongs to its requests. */
    public static function prepend(): ?string
    {
        $file = \PHP_SAPI === 'cli' ? (string) \ini_get('auto_prepend_file') : '';
        if ($file === '' || self::$prepend !== null) {
            return self::$prepend;
        }
        return Streams::quietly(static fn (): mixed => \stream_resolve_include_path($file)) ?: null;
    }

    public static function hasLoaded(string $file): bool
    {
        $real = Streams::quietly(static fn (): mixed => \realpath($file));
        return \in_array($real ?: $file, \get_included_files(), true);
    }

    /** @param string|null $output a file, or null to keep the output for reading */
    public static function attached(Parcel $parcel, ?string $output): Handle
    {
        [$pool, $php] = [self::$pool, self::$php];
        if ($pool === null || $php === null || !$pool->isOpen() || !$php->isCurrent()) {
            [$pool, $php] = [self::$pool, self::$php] = self::connect();
        }
        $params = $parcel->seal(self::secret(), new Settings($php->changes()));
        return $output === null
            ? $pool->submit(TaskWorker::METHOD, $params, watch: true, capture: true)
            : $pool->submit(TaskWorker::METHOD, $params, watch: true, outputFile: Launch::absolute($output));
    }

    public static function detached(Parcel $parcel, ?string $output): Detached
    {
        $php = self::$php;
        if ($php === null || !$php->isCurrent()) {
            [self::$pool, self::$php] = [null, $php = new Interpreter(self::describe(...))];
        }
        $log = $output === null ? [] : ['--log', Launch::absolute($output)];
        return new Detached(
            ['call', TaskWorker::METHOD, '-', '--detach', '--json', ...$log, '--', ...$php->command('serve')],
            \json_encode($parcel->seal(self::secret(), new Settings($php->changes())), \JSON_THROW_ON_ERROR),
            [Parcel::SECRET => self::secret()] + $php->environment(),
        );
    }

    /** @return array{Pool, Interpreter} */
    private static function connect(): array
    {
        $pool = null;
        $php = new Interpreter(static function (Interpreter $php) use (&$pool): string {
            // One that proves unfit ends when it is dropped.
            $pool = self::open($php);
            return (string) $pool->call('describe');
        });
        return [$php->canFork() && $pool !== null ? $pool : self::open($php, '--max-jobs', '1'), $php];
    }

    private static function open(Interpreter $php, string ...$flags): Pool
    {
        // Its warnings would only repeat, on the script's stderr, how a thread has ended.
        $common = ['--start-workers', '1', '--idle-timeout', '10s', '--log-level', 'error'];
        $env = [Parcel::SECRET => self::secret()] + $php->environment();
        return new Pool($php->command('serve'), self::WORKERS, '/', $env, [...$common, ...\array_values($flags)]);
    }

    private static function describe(Interpreter $php): string
    {
        [, $output] = Launch::run($php->command('describe'), '', $php->environment());
        $description = \substr((string) \strrchr($output, "\n"), 1);
        return \preg_match('~^[\w+/=]+\z~', $description) === 1
            ? $description
            : throw new ThreadException(Launch::php() . " did not start; its stderr may say why. It printed: $output");
    }

    private static function secret(): string
    {
        return self::$secret ??= \bin2hex(\random_bytes(32));
    }
}
