<?php

declare(strict_types=1);

namespace Wproto\Internal\Wire;

/** Splits the incoming wire into lines and their blobs. */
final class Reader
{
    private const CHUNK = 65536;
    private const MAX_CONTROL = 4096;
    private const SPECIAL = '/"blobs"|rpc\.c/';
    private const SPIN_NANOS = 25_000;
    private const MAX_PENALTY = 255;

    public bool $ended = false;
    /** The most bytes of one message's blobs to hold, or null if messages have none. */
    public ?int $blobLimit = null;
    /** @var resource|null the socket for large blobs */
    public mixed $bulk = null;
    private ?IncomingBlobs $incoming = null;
    /** @var list<string|Payload|null> */
    private array $lines = [];
    /** @var list<string|Payload|null> lines that came before those, and that sift() has left */
    private array $sifted = [];
    private string $partial = '';
    private bool $skipping = false;
    private int $skipSpins = 0;
    private int $penalty = 0;
    private readonly \Closure $ignore;
    /** Whether stream_select() takes the stream. */
    private bool $watchable;

    /**
     * @param resource $stream
     * @param int $limit the most bytes of one line to hold
     */
    public function __construct(public mixed $stream, public int $limit, private readonly Controls $controls)
    {
        $this->ignore = static fn (): bool => true;
        $this->moveTo($stream);
    }

    /** @param resource $stream where the wire goes on */
    public function moveTo(mixed $stream): void
    {
        $this->stream = $stream;
        $this->watchable = Select::canWatch($stream);
    }

    /**
     * Returns the lines that have arrived, waiting as fill() does if there are none.
     *
     * @return list<string|Payload|null> null stands for a line that was dropped for its length
     */
    public function take(?float $seconds): array
    {
        if ($this->sifted) {
            return $this->drain();
        }
        if (!$this->lines) {
            $this->fill($seconds);
        }
        $lines = $this->lines;
        $this->lines = [];
        return $lines;
    }

    /** @return list<string|Payload|null> what take() would return, with no read */
    public function drain(): array
    {
        $lines = $this->sifted ? [...$this->sifted, ...$this->lines] : $this->lines;
        $this->lines = $this->sifted = [];
        return $lines;
    }

    /** Moves the messages about nested jobs to the inbox. The others wait for their turn. */
    public function sift(): void
    {
        $inbox = $this->controls->inbox;
        if ($inbox !== null) {
            foreach ($this->lines as $line) {
                if (!$inbox->take($line)) {
                    $this->sifted[] = $line;
                }
            }
            $this->lines = [];
        }
    }

    /** Reads once, and says whether anything came. A signal ends the wait; null sets no other bound. */
    public function fill(?float $seconds): bool
    {
        if ($this->ended) {
            return false;
        }
        $incoming = $this->incoming;
        if ($incoming !== null && $seconds === null && $incoming->pull($this->piece(...))) {
            $this->feed($incoming, '', 0);
            return true;
        }
        $read = [$this->stream];
        $none = null;
        // PHP restarts a read that a signal interrupts, so the waiting is done in select.
        \set_error_handler($this->ignore);
        $micros = $seconds === null ? null : (int) ($seconds * 1e6);
        $ready = $this->watchable
            ? ($micros !== 0 && $this->spin())
                || \stream_select($read, $none, $none, $micros === null ? null : 0, $micros)
            : $this->wait($seconds);
        $size = $incoming === null ? self::CHUNK : \min($incoming->missing, IncomingBlobs::PIECE);
        $chunk = $ready ? (string) \fread($this->stream, $size) : '';
        \restore_error_handler();
        if ($chunk === '') {
            if (!$ready || !\feof($this->stream)) {
                return false;
            }
            $this->ended = true;
            $chunk = $incoming === null ? "\n" : '';
        }
        if ($incoming !== null) {
            $this->feed($incoming, $chunk, 0);
            return true;
        }
        if ($this->partial !== '' && \strlen($this->partial) < self::MAX_CONTROL) {
            [$chunk, $this->partial] = [$this->partial . $chunk, ''];
        }
        // The usual chunk, in which no line needs a closer look.
        if (
            $this->partial === '' && !$this->skipping && !$this->lines
            && !\str_contains($chunk, 'blobs"') && !\str_contains($chunk, '.c')
        ) {
            $this->lines = \explode("\n", $chunk);
            $chunk = \array_pop($this->lines);
            if ($chunk === '') {
                return true;
            }
        }
        for ($at = 0; ($end = \strpos($chunk, "\n", $at)) !== false;) {
            $line = \substr($chunk, $at, $end - $at);
            $at = $end + 1;
            if ($this->skipping) {
                $this->skipping = false;
                continue;
            }
            if ($this->partial !== '') {
                $this->partial .= $line;
                [$line, $this->partial] = [$this->partial, ''];
            }
            if (!\preg_match(self::SPECIAL, $line)) {
                $this->lines[] = $line;
                continue;
            }
            $incoming = $this->blobLimit !== null && \str_contains($line, '"blobs"')
                ? IncomingBlobs::after($line, $this->blobLimit)
                : null;
            if ($incoming !== null && $this->bulk !== null && $incoming->size >= Protocol::BULK_SIZE) {
                $this->lines[] = $incoming->readFrom($this->bulk);
            } elseif ($incoming !== null) {
                $at = $this->feed($incoming, $chunk, $at);
            } elseif (\strlen($line) > \min(self::MAX_CONTROL, $this->limit) || !$this->controls->note($line)) {
                $this->lines[] = $line;
            }
        }
        $rest = \substr($chunk, $at);
        if ($rest !== '' && !$this->skipping) {
            $this->partial .= $rest;
            if (\strlen($this->partial) > $this->limit) {
                $this->partial = '';
                $this->skipping = true;
                $this->lines[] = null;
            }
        }
        return true;
    }

    /** Waits for a piece of a blob. A signal or the end of the input gives ''. */
    private function piece(int $missing): string
    {
        return Streams::quietly(function () use ($missing): string {
            return ($this->watchable && $this->spin()) || $this->wait(null)
                ? (string) \fread($this->stream, \min($missing, IncomingBlobs::PIECE))
                : '';
        });
    }

    private function wait(?float $seconds): bool
    {
        [$read, $write] = [[$this->stream], []];
        return Select::wait($read, $write, $seconds);
    }

    /**
     * Polls for a moment, since falling asleep and being woken takes longer than a lone caller's next job takes to
     * come. Each miss doubles the number of waits that go without.
     */
    private function spin(): bool
    {
        if ($this->skipSpins > 0) {
            $this->skipSpins--;
            return false;
        }
        $until = \hrtime(true) + self::SPIN_NANOS;
        $none = null;
        do {
            $read = [$this->stream];
            if (\stream_select($read, $none, $none, 0, 0)) {
                $this->penalty >>= 1;
                return true;
            }
        } while (\hrtime(true) < $until);
        $this->skipSpins = $this->penalty = \min(2 * $this->penalty + 1, self::MAX_PENALTY);
        return false;
    }

    /** Gives a message the bytes of its blobs that a chunk has from $at on, and returns where they end. */
    private function feed(IncomingBlobs $incoming, string $chunk, int $at): int
    {
        while ($incoming->missing > 0 && $at < \strlen($chunk)) {
            $piece = \substr($chunk, $at, $incoming->missing);
            $at += \strlen($piece);
            $incoming->add($piece);
        }
        $this->incoming = $incoming->missing > 0 && !$this->ended ? $incoming : null;
        if ($this->incoming === null) {
            $this->lines[] = $incoming->finish();
        }
        return $at;
    }
}
