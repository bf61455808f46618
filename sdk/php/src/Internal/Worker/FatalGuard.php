<?php

declare(strict_types=1);

namespace Wproto\Internal\Worker;

use Wproto\Internal\Wire\Failure;
use Wproto\Internal\Wire\Json;

/** Says why the process is ending: an exit in the application, or a fatal error, even one for lack of memory. */
final class FatalGuard
{
    private const FATAL = \E_ERROR | \E_PARSE | \E_CORE_ERROR | \E_COMPILE_ERROR | \E_USER_ERROR | \E_RECOVERABLE_ERROR;

    /** Whether the SDK itself is ending the process. */
    private static bool $quitting = false;
    /** @mago-expect analysis:write-only-property Holding the memory is its use. */
    private string $reserve;
    /** @var array{type: int, message: string, file: string, line: int}|null */
    private ?array $error = null;

    public function __construct()
    {
        $this->reserve = \str_repeat(' ', 512 << 10);
        // Compiling takes memory too.
        \array_map(\class_exists(...), [Failure::class, Json::class, Forks::class]);
    }

    /** Exits, with no blame on the application. */
    public static function quit(int $status): never
    {
        self::$quitting = true;
        exit($status);
    }

    /**
     * Guards this process, and not its forks.
     *
     * @param \Closure(string, array<string, mixed>): int $report takes a message and data; gives the exit status
     * @param \Closure(): void $onExit runs if there was no fatal error
     */
    public function arm(\Closure $report, \Closure $onExit): void
    {
        Forks::claim();
        $pid = \getmypid();
        \register_shutdown_function(function () use ($report, $onExit, $pid): void {
            $this->reserve = '';
            $this->check();
            // A process that a handler forked does not own the wire.
            if (\getmypid() !== $pid || self::$quitting) {
                return;
            }
            if ($this->error === null) {
                $onExit();
                return;
            }
            ['message' => $message, 'file' => $file, 'line' => $line] = $this->error;
            $status = $report($message, ['type' => 'FatalError', 'file' => $file, 'line' => $line]);
            // exit() skips later shutdown functions, so it goes last.
            \register_shutdown_function(static fn () => exit($status));
        });
    }

    /**
     * If a fatal error has happened, makes room to report it. After runaway recursion PHP cannot even call a shutdown
     * function until this has run.
     */
    public function check(): void
    {
        $error = \error_get_last();
        if ($this->error === null && $error !== null && ($error['type'] & self::FATAL) !== 0) {
            $this->reserve = '';
            $this->error = $error;
            if (self::memoryLimit() > 0 && \function_exists('ini_set')) {
                \ini_set('memory_limit', (string) (\max(self::memoryLimit(), \memory_get_usage(true)) + (16 << 20)));
            }
        }
    }

    /** The longest line that there is memory to read, decode and send back as a string. */
    public static function affordableLine(): int
    {
        $limit = self::memoryLimit();
        return $limit > 0 ? \max(65536, ($limit - \memory_get_usage(true)) >> 3) : \PHP_INT_MAX;
    }

    /** The most bytes of blobs that there is memory to read in pieces, join and answer with as many. */
    public static function affordableBlob(): int
    {
        $line = self::affordableLine();
        return $line === \PHP_INT_MAX ? $line : \intdiv($line, 7) * 16;
    }

    private static function memoryLimit(): int
    {
        $setting = \strtolower(\trim((string) \ini_get('memory_limit')));
        return \intval($setting, 0) << (['k' => 10, 'm' => 20, 'g' => 30][\substr($setting, -1)] ?? 0);
    }
}
