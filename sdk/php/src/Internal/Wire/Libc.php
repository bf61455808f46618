<?php

declare(strict_types=1);

namespace Wproto\Internal\Wire;

/** The calls on descriptors that PHP has only through FFI. */
final class Libc
{
    private const F_DUPFD = 0;
    private const F_SETFD = 2;
    private const FD_CLOEXEC = 1;
    private const C = 'int dup2(int, int); int open(const char *, int, ...); int fcntl(int, int, ...); int close(int);';

    private static self|false|null $loaded = null;

    private function __construct(private readonly \FFI $c)
    {
    }

    /** Null if FFI is missing or disabled. */
    public static function load(): ?self
    {
        try {
            self::$loaded ??= new self(\FFI::cdef(self::C));
        } catch (\Throwable) {
            self::$loaded = false;
        }
        return self::$loaded ?: null;
    }

    /** Points descriptor 0 at nothing and 1 at stderr, and says whether that worked. */
    public function divertStdio(): bool
    {
        $this->call('dup2', $this->call('open', '/dev/null', 0), 0);
        return $this->call('dup2', 2, 1) === 1;
    }

    /** The number that the next duplicate of this descriptor will get. */
    public function nextDuplicate(int $descriptor): int
    {
        $number = $this->call('fcntl', $descriptor, self::F_DUPFD, 0);
        $this->call('close', $number);
        return $number;
    }

    /** Keeps the descriptor from the programs that this process starts. */
    public function closeOnExec(int $descriptor): void
    {
        $this->call('fcntl', $descriptor, self::F_SETFD, self::FD_CLOEXEC);
    }

    private function call(string $name, int|string ...$args): int
    {
        /** @var callable(int|string...): int $function */
        $function = [$this->c, $name];
        return $function(...$args);
    }
}
