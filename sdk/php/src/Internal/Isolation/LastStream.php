<?php

declare(strict_types=1);

namespace Wproto\Internal\Isolation;

/**
 * A stream that only tells when it is closed. PHP closes resources, newest first, after shutdown functions, destructors
 * and output buffers. A fork that ends there has cleaned up what it made, and has freed nothing older.
 */
final class LastStream
{
    private static ?\Closure $onClose = null;
    /** Set by PHP. */
    public mixed $context = null;
    /** @var list<mixed> */
    private static array $held = [];

    public static function open(): void
    {
        \stream_wrapper_register('wproto-last', self::class);
        self::add();
    }

    public static function onClose(\Closure $callback): void
    {
        self::$onClose = $callback;
    }

    /** Opens one more, after open(). */
    public static function add(): void
    {
        self::$held[] = \fopen('wproto-last://', 'r');
    }

    // phpcs:disable PSR1.Methods.CamelCapsMethodName -- PHP fixes these names.
    public function stream_open(): bool
    {
        return true;
    }

    public function stream_close(): void
    {
        if (self::$onClose !== null) {
            (self::$onClose)();
        }
    }
}
