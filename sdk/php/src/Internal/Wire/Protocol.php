<?php

declare(strict_types=1);

namespace Wproto\Internal\Wire;

/** The numbers that docs/spec.md fixes. */
final class Protocol
{
    public const VERSION = 1;
    public const DEFAULT_LINE = 64 << 20;
    public const DEFAULT_DEPTH = 512;
    /** The size from which a message's blobs travel on the bulk socket. */
    public const BULK_SIZE = 64 << 10;
    public const DEFAULT_BLOB = 1 << 30;

    public const NOT_JSON = -32700;
    public const INVALID_REQUEST = -32600;
    public const UNKNOWN_METHOD = -32601;
    public const INVALID_PARAMS = -32602;
    public const HANDLER_ERROR = -32000;
    public const NOT_STARTED = -32040;
    public const START_FAILED = -32041;
    public const UNSUPPORTED_VERSION = -32042;
    public const RESULT_TOO_LARGE = -32043;
    public const UNENCODABLE = -32044;
    public const CRASHED = -32050;
    public const CANCELLED = -32052;
    public const REQUEST_TOO_LARGE = -32055;
    public const NO_WORKER = -32056;

    public const EXIT_FATAL = 70;
    public const EXIT_VIOLATION = 76;
    public const EXIT_START_FAILED = 78;
}
