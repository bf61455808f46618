<?php

declare(strict_types=1);

namespace Wproto\Internal\Client;

use Wproto\Internal\Wire\Streams;

/** Finds and starts programs, the same way from the command line and from a web server. */
final class Launch
{
    /** PHP-FPM has no PATH. */
    private const DEFAULT_PATH = '/usr/local/bin:/usr/bin:/bin';

    private static ?string $binary = null;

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
     * @param array<array-key, string|int|float> $env
     * @return list<string> NAME=value
     */
    public static function entries(array $env): array
    {
        $entries = [];
        foreach ($env as $name => $value) {
            $entries[] = "$name=" . (\is_float($value) ? self::word($value) : $value);
        }
        return $entries;
    }

    public static function absolute(string $path): string
    {
        return \preg_match('~^(phar:)?/~', $path) === 1 ? $path : (string) \getcwd() . "/$path";
    }

    /** A number as the text that reads back as the same number, whatever the script's precision. */
    public static function word(string|int|float $value): string
    {
        if (!\is_float($value)) {
            return (string) $value;
        }
        return \is_finite($value) ? \sprintf('%.*H', -1, $value) : \var_export($value, true);
    }

    /**
     * Starts a program with no shell. It also inherits stderr and, as PHP has it, the script's open files and sockets,
     * which wproto keeps from all that it starts.
     *
     * @param list<string> $argv
     * @param array<array-key, string> $env
     * @return array{resource, resource, resource} the process, and non-blocking sockets to its stdin and stdout
     */
    public static function start(array $argv, ?string $dir, array $env): array
    {
        if (!\function_exists('proc_open') || !\function_exists('proc_get_status')) {
            throw new \RuntimeException("wproto needs proc_open() and proc_get_status(): see disable_functions");
        }
        if ($dir !== null && self::first('-d', [$dir]) === null) {
            throw new \InvalidArgumentException("there is no directory $dir");
        }
        $pipes = [];
        // As a list, since proc_open() drops a named variable that is empty.
        $entries = self::entries($env);
        $process = Streams::quietly(static function () use ($argv, &$pipes, $dir, $entries): mixed {
            // If the script has closed a standard stream, a socket must not take its place and get what it prints.
            $plugs = \array_map(static fn (): mixed => \fopen('/dev/null', 'r+'), [0, 1, 2]);
            // @mago-expect analysis:possibly-invalid-argument,invalid-argument Its stub lacks sockets and lists.
            $process = \proc_open($argv, [['socket'], ['socket']], $pipes, $dir ?: null, $entries);
            \array_map(\fclose(...), \array_filter($plugs));
            return $process;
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
     * Runs a program to its end.
     *
     * @param list<string> $argv
     * @param array<string, string> $env added to this process's environment
     * @return array{int, string} the exit status, which is -1 if the script reaps or ignores its children, and stdout
     */
    public static function run(array $argv, string $input = '', array $env = []): array
    {
        [$process, $in, $out] = self::start($argv, null, $env + self::environment());
        foreach ([$in, $out] as $socket) {
            \stream_set_blocking($socket, true);
            \stream_set_timeout($socket, -1);
        }
        // If the program has gone, its status tells.
        Streams::quietly(static fn (): mixed => \fwrite($in, $input));
        \fclose($in);
        $output = (string) \stream_get_contents($out);
        return [\proc_close($process), $output];
    }

    private static function find(string $name): ?string
    {
        $dirs = \explode(':', \getenv('PATH', true) ?: self::DEFAULT_PATH);
        $paths = \array_map(static fn (string $dir): string => "$dir/$name", \array_filter($dirs));
        $found = self::first('-x', \str_contains($name, '/') ? [$name] : \array_values($paths));
        return $found === null ? null : self::absolute($found);
    }

    /**
     * The first of the paths that is a directory, or a program.
     *
     * @param '-d'|'-x' $kind
     * @param list<string> $paths
     */
    private static function first(string $kind, array $paths): ?string
    {
        if (\ini_get('open_basedir')) {
            // PHP would start a program outside it, but does not say whether there is one.
            $test = $kind === '-d' ? '[ -d "$path" ]' : '[ -f "$path" ] && [ -x "$path" ]';
            $script = "for path; do $test && { printf %s \"\$path\"; exit; }; done";
            return self::run(['/bin/sh', '-c', $script, 'sh', ...$paths])[1] ?: null;
        }
        \clearstatcache();
        $isProgram = static fn (string $path): bool => \is_file($path) && \is_executable($path);
        return \array_values(\array_filter($paths, $kind === '-d' ? \is_dir(...) : $isProgram))[0] ?? null;
    }

    public static function setBinary(?string $path): void
    {
        self::$binary = $path;
    }
}
