<?php

declare(strict_types=1);

namespace Wproto\Internal\Worker;

use Wproto\Internal\Wire\Streams;

/** The settings of the process as they were when this was made, and how to put each back. */
final class ProcessState
{
    public const DIRECTORY = 'the working directory';
    private const INI = 'an ini setting';
    /** How many handlers a job may have stacked on the application's. */
    private const MAX_STACKED = 100;

    /** @var array<string, array{mixed, \Closure, \Closure}> by name: its value, what reads it, and what sets it */
    private array $settings = [];

    public function __construct()
    {
        $this->keep(self::DIRECTORY, 'getcwd', 'chdir');
        $this->keep('the umask', 'umask', 'umask');
        // Before the settings for which it holds defaults.
        $this->keepIni();
        $this->keep('the time zone', 'date_default_timezone_get', 'date_default_timezone_set');
        $locale = static fn (string $name = '0'): mixed => \setlocale(\LC_ALL, $name);
        $this->keep('the locale', 'setlocale', 'setlocale', $locale, $locale);
        $this->keep("mbstring's encoding", 'mb_internal_encoding', 'mb_internal_encoding');
        $this->keep("mbstring's substitute character", 'mb_substitute_character', 'mb_substitute_character');
        $this->keep("mbstring's detection order", 'mb_detect_order', 'mb_detect_order');
        $this->keep("mbstring's output encoding", 'mb_http_output', 'mb_http_output');
        $this->keep("bcmath's scale", 'bcscale', 'bcscale');
        $this->keep("libxml's error mode", 'libxml_use_internal_errors', 'libxml_use_internal_errors');
        $this->keepHandler('the error handler', \set_error_handler(...), \restore_error_handler(...));
        $this->keepHandler('the exception handler', \set_exception_handler(...), \restore_exception_handler(...));
        if (\function_exists('pcntl_signal')) {
            $this->keepSignals();
        }
    }

    /** Starts PHP's time limit afresh. It counts the time of the whole process, and a fork does not inherit it. */
    public static function renewTimeLimit(): void
    {
        $seconds = (int) \ini_get('max_execution_time');
        if ($seconds > 0 && \function_exists('set_time_limit')) {
            \set_time_limit($seconds);
        }
    }

    /** @return list<string> the names of the settings that differ now */
    public function changes(): array
    {
        $changes = [];
        foreach ($this->settings as $name => [$value, $get]) {
            if ($get() !== $value) {
                $changes[] = $name;
            }
        }
        return $changes;
    }

    public function hasChanged(string $name): bool
    {
        return isset($this->settings[$name]) && $this->settings[$name][1]() !== $this->settings[$name][0];
    }

    /** @return list<string> what to call a setting that has changed: each ini setting goes by its own name */
    public function labels(string $name): array
    {
        if ($name !== self::INI) {
            return [$name];
        }
        $changed = \array_diff_assoc((array) $this->settings[$name][1](), (array) $this->settings[$name][0]);
        return \array_map(static fn (int|string $key): string => "the ini setting $key", \array_keys($changed));
    }

    /** Puts a setting back, or says why it cannot. */
    public function restore(string $name): ?string
    {
        [$value, , $set] = $this->settings[$name];
        try {
            if ($this->hasChanged($name)) {
                $set($value);
            }
        } catch (\Throwable $error) {
            return "$name: {$error->getMessage()}";
        }
        return $this->hasChanged($name) ? $name : null;
    }

    /** Keeps a setting if this PHP has the two functions, which read and set it unless closures are given. */
    private function keep(
        string $name,
        string $getter,
        string $setter,
        ?\Closure $get = null,
        ?\Closure $set = null,
    ): void {
        if (\function_exists($getter) && \function_exists($setter)) {
            $get ??= $getter(...);
            $set ??= $setter(...);
            $quiet = static fn (mixed $value): mixed => Streams::quietly(static fn (): mixed => $set($value));
            $this->settings[$name] = [$get(), $get, $quiet];
        }
    }

    /**
     * Popping, unlike setting, also brings back the levels that a handler was for.
     *
     * @param \Closure(): bool $pop
     */
    private function keepHandler(string $name, \Closure $push, \Closure $pop): void
    {
        $get = static function () use ($push, $pop): mixed {
            $handler = $push(null);
            $pop();
            return $handler;
        };
        $set = static function (mixed $handler) use ($get, $push, $pop): void {
            for ($left = self::MAX_STACKED; $left > 0 && $get() !== $handler; $left--) {
                $pop();
            }
            if ($get() !== $handler) {
                $push($handler);
            }
        };
        $this->settings[$name] = [$get(), $get, $set];
    }

    /** Reads only those that a script can set, by name: ini_get_all() sorts them all, which takes far longer. */
    private function keepIni(): void
    {
        if (!\function_exists('ini_get_all')) {
            return;
        }
        $names = [];
        foreach ((array) \ini_get_all() as $name => $entry) {
            if ((self::access($entry) & \INI_USER) !== 0) {
                $names[(string) $name] = (string) $name;
            }
        }
        /** @var array<string, string|null> $values */
        $values = \array_intersect_key((array) \ini_get_all(null, false), $names);
        $get = static fn (): array => \array_map(\ini_get(...), $names);
        $this->keep(self::INI, 'ini_get_all', 'ini_set', $get, static fn () => self::setIni($values));
    }

    private static function access(mixed $entry): int
    {
        return \is_array($entry) ? (int) $entry['access'] : 0;
    }

    private function keepSignals(): void
    {
        // PHP ignores SIGPIPE but reports the default, which would kill the process if it were put back.
        if (\function_exists('pcntl_signal_get_handler') && self::signalHandler(\SIGPIPE) === \SIG_DFL) {
            \pcntl_signal(\SIGPIPE, \SIG_IGN);
        }
        $get = static fn (): array => \array_map(\pcntl_signal_get_handler(...), \range(1, 31));
        $this->keep('a signal handler', 'pcntl_signal_get_handler', 'pcntl_signal', $get, self::setSignals(...));
        $this->keep('asynchronous signals', 'pcntl_async_signals', 'pcntl_async_signals');
        $mask = static function (): array {
            $blocked = [];
            // PHP takes no empty list, and nothing can block this signal.
            \pcntl_sigprocmask(\SIG_BLOCK, [\SIGKILL], $blocked);
            return $blocked;
        };
        $setMask = static fn (array $blocked): bool => \pcntl_sigprocmask(\SIG_SETMASK, [\SIGKILL, ...$blocked]);
        $this->keep('the signal mask', 'pcntl_sigprocmask', 'pcntl_sigprocmask', $mask, $setMask);
        // Asking cancels an alarm. One that start-up has set is the application's clock, and is left alone.
        $seconds = \function_exists('pcntl_alarm') ? \pcntl_alarm(0) : 0;
        if ($seconds > 0) {
            \pcntl_alarm($seconds);
        } else {
            $this->keep('an alarm', 'pcntl_alarm', 'pcntl_alarm', static fn (): int => \pcntl_alarm(0));
        }
    }

    private static function signalHandler(int $signal): mixed
    {
        return \pcntl_signal_get_handler($signal);
    }

    /** @param list<callable|int> $handlers from signal 1 on */
    private static function setSignals(array $handlers): void
    {
        foreach ($handlers as $index => $handler) {
            $signal = $index + 1;
            if (self::signalHandler($signal) !== $handler) {
                \pcntl_signal($signal, $handler, $signal !== \SIGTERM && $signal !== \SIGALRM);
            }
        }
    }

    /** @param array<string, string|null> $values */
    private static function setIni(array $values): void
    {
        foreach ($values as $name => $value) {
            if (\ini_get($name) === (string) $value || self::trySetIni($name, $value)) {
                continue;
            }
            // PHP refuses a memory_limit below what is in use, and that counts garbage.
            \gc_collect_cycles();
            \gc_mem_caches();
            if (!self::trySetIni($name, $value)) {
                throw new \RuntimeException("$name stays at " . (string) \ini_get($name));
            }
        }
    }

    private static function trySetIni(string $name, ?string $value): bool
    {
        $value === null ? \ini_restore($name) : \ini_set($name, $value);
        return \ini_get($name) === (string) $value;
    }
}
