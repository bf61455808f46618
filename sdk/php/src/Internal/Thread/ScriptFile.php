<?php

declare(strict_types=1);

namespace Wproto\Internal\Thread;

use Wproto\Handle;
use Wproto\Internal\Wire\Streams;

/** A temporary file of code that only this user can read. It outlasts its job, and only its maker removes it. */
final class ScriptFile
{
    /** @var array<string, int|false>|null by path, the process that made each file */
    private static ?array $makers = null;

    public readonly string $path;
    /** The job that runs it. */
    private ?Handle $job = null;

    public function __construct(string $text)
    {
        // Not tmpfile(), which any fork of this process would remove as it exits.
        $dir = \sys_get_temp_dir();
        $this->path = (string) Streams::quietly(static fn (): mixed => \tempnam($dir, 'wproto'));
        if (self::$makers === null) {
            \register_shutdown_function(self::removeAfterFatalError(...));
        }
        self::$makers[$this->path] = \getmypid();
        $write = fn (): mixed => \file_put_contents($this->path, $text);
        if ($this->path === '' || Streams::quietly($write) !== \strlen($text)) {
            self::remove($this->path);
            throw new \RuntimeException("cannot write a temporary file in $dir: it is full, or closed to this script");
        }
    }

    public function __destruct()
    {
        if (self::isOwn($this->path)) {
            $this->job?->wait();
        }
        self::remove($this->path);
    }

    /** No destructor runs then. */
    private static function removeAfterFatalError(): void
    {
        if (((\error_get_last()['type'] ?? 0) & (\E_ERROR | \E_PARSE | \E_COMPILE_ERROR | \E_USER_ERROR)) !== 0) {
            \array_map(self::remove(...), \array_keys(self::$makers ?? []));
        }
    }

    private static function remove(string $path): void
    {
        if (self::isOwn($path)) {
            Streams::quietly(static fn (): bool => \unlink($path));
            unset(self::$makers[$path]);
        }
    }

    private static function isOwn(string $path): bool
    {
        return (self::$makers[$path] ?? null) === \getmypid();
    }

    public function keepFor(Handle $job): void
    {
        $this->job = $job;
    }
}
