<?php

declare(strict_types=1);

namespace Wproto\Internal\Thread;

/** Compiles carried code under a name that can be read again, which eval() cannot: a nested thread needs that. */
final class CodeStream
{
    /** @var array<string, string> source by URL */
    private static array $files = [];
    /** @var array<string, mixed> on their way into the code that load() runs */
    private static array $variables = [];
    /** Set by PHP. */
    public mixed $context = null;
    private string $code = '';
    private int $offset = 0;

    public static function register(): void
    {
        \stream_wrapper_register('wproto-task', self::class);
    }

    /**
     * Returns what the code returns.
     *
     * @param array<string, mixed> $variables those that the code sees
     */
    public static function load(string $name, string $source, array $variables = []): mixed
    {
        self::$files["wproto-task://$name"] = $source;
        self::$variables = $variables;
        // It has no variable of its own, for a closure to capture.
        $run = static function (): mixed {
            \extract(self::$variables, \EXTR_REFS);
            self::$variables = [];
            return require (string) \func_get_arg(0);
        };
        return $run("wproto-task://$name");
    }

    // phpcs:disable PSR1.Methods.CamelCapsMethodName -- PHP fixes these names.
    public function stream_open(string $url): bool
    {
        $this->code = self::$files[$url] ?? '';
        return $this->code !== '';
    }

    public function stream_read(int $count): string
    {
        $bytes = \substr($this->code, $this->offset, $count);
        $this->offset += \strlen($bytes);
        return $bytes;
    }

    public function stream_eof(): bool
    {
        return $this->offset === \strlen($this->code);
    }

    /** @return array{size: int} */
    public function stream_stat(): array
    {
        return ['size' => \strlen($this->code)];
    }

    public function stream_set_option(): bool
    {
        return false;
    }

    public static function source(string $url): ?string
    {
        return self::$files[$url] ?? null;
    }
}
