<?php

declare(strict_types=1);

namespace Wproto\Exception;

/** A failure with a code, details or a permanent mark for the caller. Any other exception has code -32000. */
class JobException extends \RuntimeException
{
    /** The one code from -32768 to -32000 that a handler may choose. */
    public const INVALID_PARAMS = -32602;

    /**
     * @param int $code 0, and the protocol's own codes, reach the caller as -32000
     * @param mixed $details any value with a JSON form
     * @param bool $permanent true if trying again cannot help
     */
    public function __construct(
        string $message,
        int $code = 0,
        public readonly mixed $details = null,
        public readonly bool $permanent = false,
        ?\Throwable $previous = null,
    ) {
        parent::__construct($message, $code, $previous);
    }
}
