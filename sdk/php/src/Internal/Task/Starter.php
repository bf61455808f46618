<?php

declare(strict_types=1);

namespace Wproto\Internal\Task;

use Wproto\Handle;
use Wproto\Internal\Launch;
use Wproto\Pool;

/** Starts tasks: on the pool that all threads share, or detached. */
final class Starter
{
    /** More workers than a machine can hold, so that no task queues. */
    private const WORKERS = 32768;

    public static ?string $bootstrap = null;
    private static ?string $secret = null;
    private static ?Pool $pool = null;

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

    /** @param string|null $output a file, or null to keep the output for reading */
    public static function attached(Parcel $parcel, ?string $output): Handle
    {
        $params = $parcel->seal(self::secret());
        if (self::$pool === null || !self::$pool->isOpen()) {
            self::$pool = self::connect();
        }
        return $output === null
            ? self::$pool->submit(TaskWorker::METHOD, $params, watch: true, capture: true)
            : self::$pool->submit(TaskWorker::METHOD, $params, watch: true, outputFile: Launch::absolute($output));
    }

    public static function detached(Parcel $parcel, ?string $output): Detached
    {
        $log = $output === null ? [] : ['--log', Launch::absolute($output)];
        return new Detached(
            ['call', TaskWorker::METHOD, '-', '--detach', '--json', ...$log, '--', ...self::command()],
            \json_encode($parcel->seal(self::secret()), \JSON_THROW_ON_ERROR),
            [Parcel::SECRET => self::secret()],
        );
    }

    private static function connect(): Pool
    {
        $open = static fn (string ...$flags): Pool => new Pool(
            self::command(),
            self::WORKERS,
            '/',
            [Parcel::SECRET => self::secret()],
            ['--start-workers', '1', '--idle-timeout', '10s', ...\array_values($flags)],
        );
        $pool = $open();
        if ($pool->call('forks') === true) {
            return $pool;
        }
        $pool->close();
        return $open('--max-jobs', '1');
    }

    /** @return list<string> */
    private static function command(): array
    {
        return [Launch::php(), __DIR__ . '/runner.php'];
    }

    private static function secret(): string
    {
        return self::$secret ??= \bin2hex(\random_bytes(32));
    }
}
