<?php

declare(strict_types=1);

namespace Wproto\Internal;

/** Keeps what the application prints off the wire, and out of buffers that nobody will flush. */
final class Output
{
    /** The value of ob_get_level() while the SDK's buffer is on top, or -1 once it has been closed. */
    public int $level = -1;
    private bool $diverted = false;

    /** @param \Closure(): void $onClose runs when the buffer is closed, which PHP does as memory runs out */
    public function __construct(private readonly \Closure $onClose)
    {
    }

    /**
     * Flushes buffers that were left open, and puts the SDK's back if it is gone. That one has to be removable, or the
     * usual loop that closes all buffers would never end.
     */
    public function restore(): void
    {
        Streams::quietly(function (): void {
            while (\ob_get_level() > \max(0, $this->level) && \ob_end_flush()) {
                continue;
            }
        });
        if ($this->level < 0) {
            \ob_start($this->pass(...), 1);
        }
        $this->level = \ob_get_level();
    }

    /** Sends prints to stderr. Returns true if descriptor 1 itself was moved, so that nothing can reach the wire. */
    public function divert(): bool
    {
        $this->diverted = true;
        // PHP writes to a socket with send(), which would fail on a stderr of another kind.
        if (!\extension_loaded('ffi') || (Streams::isSocket(\STDOUT) && !Streams::isSocket(\STDERR))) {
            return false;
        }
        try {
            $libc = \FFI::cdef('int dup2(int, int); int open(const char *, int, ...);');
        } catch (\Throwable) {
            // FFI is loaded but disabled.
            return false;
        }
        /** @var callable(int, int): int $dup2 */
        $dup2 = [$libc, 'dup2'];
        /** @var callable(string, int): int $open */
        $open = [$libc, 'open'];
        $dup2($open('/dev/null', 0), 0);
        return $dup2(2, 1) === 1;
    }

    private function pass(string $text, int $phase): string
    {
        if (($phase & \PHP_OUTPUT_HANDLER_FINAL) !== 0) {
            $this->level = -1;
            ($this->onClose)();
        }
        if (!$this->diverted) {
            return $text;
        }
        @\fwrite(\STDERR, $text);
        return '';
    }
}
