<?php

declare(strict_types=1);

namespace Wproto\Internal\Worker;

use Wproto\Internal\Wire\Libc;
use Wproto\Internal\Wire\Streams;

/** Keeps what the application prints off the wire, and out of buffers that nobody will flush. */
final class Output
{
    private const KEPT = 1000;

    /** The end of what the running job has printed, which is where die() puts its reason. */
    public string $printed = '';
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
     *
     * @return string|null why that could not be done
     */
    public function restore(): ?string
    {
        $problem = null;
        try {
            Streams::quietly(function (): void {
                while (\ob_get_level() > \max(0, $this->level) && \ob_end_flush()) {
                    continue;
                }
            });
        } catch (\Throwable $error) {
            $problem = "an output buffer whose callback failed: $error";
        }
        if (\ob_get_level() > \max(0, $this->level)) {
            $problem ??= 'an output buffer that cannot be removed';
        }
        if ($this->level < 0) {
            \ob_start($this->pass(...), 1);
        }
        $this->level = \ob_get_level();
        return $problem;
    }

    /** The end of what the job has printed, even if that is still in a buffer. */
    public function lastWords(): string
    {
        $buffered = \ob_get_level() > \max(0, $this->level) ? (string) \ob_get_contents() : '';
        return \trim(\substr($this->printed . $buffered, -self::KEPT));
    }

    /** Sends prints to stderr. Returns true if descriptor 1 itself was moved, so that nothing can reach the wire. */
    public function divert(): bool
    {
        $this->diverted = true;
        // PHP writes to a socket with send(), which would fail on a stderr of another kind.
        if (Streams::isSocket(\STDOUT) && !Streams::isSocket(\STDERR)) {
            return false;
        }
        return Libc::load()?->divertStdio() ?? false;
    }

    private function pass(string $text, ?int $phase): string
    {
        if (((int) $phase & \PHP_OUTPUT_HANDLER_FINAL) !== 0) {
            $this->level = -1;
            ($this->onClose)();
        }
        $this->printed = \substr(\strlen($text) < self::KEPT ? $this->printed . $text : $text, -self::KEPT);
        if (!$this->diverted) {
            return $text;
        }
        Streams::toStderr($text);
        return '';
    }
}
