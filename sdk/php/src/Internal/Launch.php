<?php

declare(strict_types=1);

namespace Wproto\Internal;

/** Finds and starts programs, the same way from the command line and from a web server. */
final class Launch
{
    /** PHP-FPM has no PATH. */
    private const DEFAULT_PATH = '/usr/local/bin:/usr/bin:/bin';

    public static ?string $binary = null;

    /** The path of the wproto command. */
    public static function binary(): string
    {
        $name = self::$binary ?? (\getenv('WPROTO_BIN', true) ?: 'wproto');
        return self::find($name) ?? throw new \RuntimeException(
            "cannot find the wproto command (looked for $name). Build it with \"make build\" in wproto's source, "
            . 'then put bin/wproto on PATH, or give its path in WPROTO_BIN or to Wproto\Pool::setBinary().',
        );
    }

    /** The path of the PHP command line, of this PHP's version where there are several. */
    public static function php(): string
    {
        if (\in_array(\PHP_SAPI, ['cli', 'cli-server'], true)) {
            return \PHP_BINARY;
        }
        $exact = 'php' . \PHP_MAJOR_VERSION . '.' . \PHP_MINOR_VERSION;
        return self::find(\PHP_BINDIR . "/$exact") ?? self::find(\PHP_BINDIR . '/php')
            ?? self::find($exact) ?? self::find('php')
            ?? throw new \RuntimeException('cannot find the PHP command line: install it (on Debian, php-cli)');
    }

    /**
     * The process's own environment, with a PATH. Under PHP-FPM getenv() adds the request's headers and credentials
     * unless it is asked for one local variable.
     *
     * @return array<array-key, string>
     */
    public static function environment(): array
    {
        $env = [];
        /** @var array<array-key, string> $all a name of digits is an integer */
        $all = \getenv();
        foreach (\array_keys($all) as $name) {
            $value = \getenv((string) $name, true);
            if ($value !== false) {
                $env[$name] = $value;
            }
        }
        return $env + ['PATH' => self::DEFAULT_PATH];
    }

    /**
     * @param array<array-key, string> $env
     * @return list<string> NAME=value
     */
    public static function entries(array $env): array
    {
        return \array_map(static fn (int|string $name): string => "$name=$env[$name]", \array_keys($env));
    }

    public static function absolute(string $path): string
    {
        return \str_starts_with($path, '/') ? $path : (string) \getcwd() . "/$path";
    }

    /**
     * Starts a program with no shell, and with no stream of this process but stderr.
     *
     * @param list<string> $argv
     * @param array<array-key, string> $env
     * @return array{resource, resource, resource} the process, and non-blocking sockets to its stdin and stdout
     */
    public static function start(array $argv, ?string $dir, array $env): array
    {
        if ($dir !== null && !\is_dir($dir)) {
            throw new \InvalidArgumentException("there is no directory $dir");
        }
        $pipes = [];
        // As a list, since proc_open() drops a named variable that is empty.
        $entries = self::entries($env);
        $process = Streams::quietly(static function () use ($argv, &$pipes, $dir, $entries): mixed {
            // @mago-expect analysis:possibly-invalid-argument,invalid-argument Its stub lacks sockets and lists.
            return \proc_open($argv, [['socket'], ['socket']] + self::others(), $pipes, $dir ?: null, $entries);
        });
        if (!\is_resource($process)) {
            throw new \RuntimeException("cannot start $argv[0]: the system has no process or descriptor to spare");
        }
        /** @var array{resource, resource} $sockets */
        $sockets = $pipes;
        foreach ($sockets as $pipe) {
            \stream_set_blocking($pipe, false);
            \stream_set_read_buffer($pipe, 0);
        }
        return [$process, $sockets[0], $sockets[1]];
    }

    /**
     * PHP leaves its files and sockets open in a child, the web server's connection among them.
     *
     * @return array<int, array{string}> /dev/null in the place of each
     */
    private static function others(): array
    {
        $others = [];
        \clearstatcache();
        foreach (\scandir('/dev/fd') ?: [] as $name) {
            if ((int) $name > 2 && \file_exists("/dev/fd/$name")) {
                $others[(int) $name] = ['null'];
            }
        }
        return $others;
    }

    private static function find(string $name): ?string
    {
        $dirs = \explode(':', \getenv('PATH', true) ?: self::DEFAULT_PATH);
        $paths = \array_map(static fn (string $dir): string => "$dir/$name", \array_filter($dirs));
        foreach (\str_contains($name, '/') ? [$name] : $paths as $path) {
            if (Streams::quietly(static fn (): bool => \is_file($path) && \is_executable($path))) {
                return self::absolute($path);
            }
        }
        return null;
    }
}
