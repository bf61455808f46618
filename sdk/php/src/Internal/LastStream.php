<?php

declare(strict_types=1);

namespace Wproto\Internal;

/**
 * A stream that only tells when it is closed. PHP closes resources, newest first, after shutdown functions, destructors
 * and output buffers. A fork that ends there has cleaned up what it made, and has freed nothing older.
 */
final class LastStream
{
    public static ?\Closure $onClose = null;
    /** Set by PHP. */
    public mixed $context = null;
    private static mixed $held = null;

    public static function open(): void
    {
        \stream_wrapper_register('wproto-last', self::class);
        self::$held ??= \fopen('wproto-last://', 'r');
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
