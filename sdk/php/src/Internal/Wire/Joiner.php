<?php

declare(strict_types=1);

namespace Wproto\Internal\Wire;

/**
 * Builds a long string from pieces in one allocation. Keeping them for implode() takes twice the fresh memory, which
 * costs more than the copying. PHP fills a string in place only from a stream of known size, hence a wrapper.
 */
final class Joiner
{
    private const SCHEME = 'wproto-joiner';

    /** @var resource set by PHP */
    public $context;
    private int $size;
    /** @var \Closure(): string */
    private \Closure $next;

    /** @param \Closure(): string $next gives pieces of at most $size bytes in all, and then '' */
    public static function join(int $size, \Closure $next): string
    {
        if (!\in_array(self::SCHEME, \stream_get_wrappers(), true)) {
            \stream_wrapper_register(self::SCHEME, self::class);
        }
        $context = \stream_context_create([self::SCHEME => ['source' => [$size, $next]]]);
        $stream = \fopen(self::SCHEME . '://', 'r', false, $context) ?: throw new \LogicException('no stream wrapper');
        \stream_set_chunk_size($stream, 1); // turns the read buffer off, so each read has room for all the rest
        return (string) \stream_get_contents($stream);
    }

    // phpcs:disable PSR1.Methods.CamelCapsMethodName -- PHP chooses these names

    public function stream_open(): bool
    {
        /** @var array<string, array{source: array{int, \Closure(): string}}> $options */
        $options = \stream_context_get_options($this->context);
        [$this->size, $this->next] = $options[self::SCHEME]['source'];
        return true;
    }

    /** @return array{size: int} */
    public function stream_stat(): array
    {
        return ['size' => $this->size];
    }

    public function stream_read(): string
    {
        return ($this->next)();
    }

    public function stream_eof(): bool
    {
        return false;
    }
}
