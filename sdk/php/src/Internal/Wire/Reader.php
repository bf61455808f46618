<?php

declare(strict_types=1);

namespace Wproto\Internal\Wire;

/** Splits the incoming wire into lines and their blobs. */
final class Reader
{
    private const CHUNK = 65536;
    private const MAX_CONTROL = 4096;
    private const SPECIAL = '/"blobs"|rpc\.c/';

    private bool $ended = false;
    /** The most bytes of one message's blobs to hold, or null if messages have none. */
    private ?int $blobLimit = null;
    /** @var resource|null the socket for large blobs */
    private mixed $bulk = null;
    private ?IncomingBlobs $incoming = null;
    /** @var list<string|Payload|null> */
    private array $lines = [];
    /** @var list<string|Payload|null> lines that came before those, and that sift() has left */
    private array $sifted = [];
    private string $partial = '';
    private bool $skipping = false;

    /** @param int $limit the most bytes of one line to hold */
    public function __construct(private Input $input, private int $limit, private readonly Controls $controls)
    {
    }

    /** @param resource|null $bulk the socket for large blobs */
    public function moveTo(Input $input, mixed $bulk): void
    {
        $this->input = $input;
        $this->bulk = $bulk;
    }

    /** @param int|null $blob null if messages have no blobs */
    public function setLimits(int $line, ?int $blob): void
    {
        $this->limit = $line;
        $this->blobLimit = $blob;
    }

    public function lineLimit(): int
    {
        return $this->limit;
    }

    public function blobLimit(): ?int
    {
        return $this->blobLimit;
    }

    /** @return resource */
    public function stream(): mixed
    {
        return $this->input->stream;
    }

    public function hasEnded(): bool
    {
        return $this->ended;
    }

    /**
     * Returns the lines that have arrived, waiting as fill() does if there are none.
     *
     * @param (\Closure(): bool)|null $beforeSleep see Input::read
     * @return list<string|Payload|null> null stands for a line that was dropped for its length
     */
    public function take(?float $seconds, ?\Closure $beforeSleep = null): array
    {
        if ($this->sifted) {
            return $this->drain();
        }
        if (!$this->lines) {
            $this->fill($seconds, $beforeSleep);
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
        $inbox = $this->controls->inbox();
        if ($inbox !== null) {
            foreach ($this->lines as $line) {
                if (!$inbox->take($line)) {
                    $this->sifted[] = $line;
                }
            }
            $this->lines = [];
        }
    }

    /**
     * Reads once, and says whether anything came. A signal ends the wait; null sets no other bound.
     *
     * @param (\Closure(): bool)|null $beforeSleep see Input::read
     */
    public function fill(?float $seconds, ?\Closure $beforeSleep = null): bool
    {
        if ($this->ended) {
            return false;
        }
        $incoming = $this->incoming;
        if ($incoming !== null && $seconds === null && $incoming->pull($this->piece(...))) {
            $this->feed($incoming, '', 0);
            return true;
        }
        $size = $incoming === null ? self::CHUNK : \min($incoming->missing(), IncomingBlobs::PIECE);
        $chunk = $this->input->read($size, $seconds, $beforeSleep);
        if ($chunk === '') {
            return false;
        }
        if ($chunk === null) {
            $this->ended = true;
            $chunk = $incoming === null ? "\n" : '';
        }
        if ($incoming !== null) {
            $this->feed($incoming, $chunk, 0);
            return true;
        }
        if ($this->partial !== '' && \strlen($this->partial) < self::MAX_CONTROL) {
            $chunk = $this->partial . $chunk;
            $this->partial = '';
        }
        // The usual chunk, in which no line needs a closer look.
        if (
            $this->partial === '' && !$this->skipping && !$this->lines && \strlen($chunk) <= $this->limit
            && !\str_contains($chunk, 'blobs"') && !\str_contains($chunk, '.c')
        ) {
            $this->lines = \explode("\n", $chunk);
            $chunk = \array_pop($this->lines);
            if ($chunk === '') {
                return true;
            }
        }
        $this->split($chunk);
        return true;
    }

    /** Takes a chunk line by line. */
    private function split(string $chunk): void
    {
        $at = 0;
        while (($end = \strpos($chunk, "\n", $at)) !== false) {
            $line = \substr($chunk, $at, $end - $at);
            $at = $end + 1;
            if ($this->skipping) {
                $this->skipping = false;
                continue;
            }
            if ($this->partial !== '') {
                $this->partial .= $line;
                $line = $this->partial;
                $this->partial = '';
            }
            $fits = \strlen($line) <= $this->limit;
            if (!\preg_match(self::SPECIAL, $line)) {
                $this->lines[] = $fits ? $line : null;
                continue;
            }
            $incoming = $this->blobLimit !== null && \str_contains($line, '"blobs"')
                ? IncomingBlobs::after($line, $this->blobLimit)
                : null;
            if ($incoming !== null && $this->bulk !== null && $incoming->size >= Protocol::BULK_SIZE) {
                $this->lines[] = $incoming->readFrom($this->bulk);
            } elseif ($incoming !== null) {
                $at = $this->feed($incoming, $chunk, $at);
            } elseif (!$fits) {
                $this->lines[] = null;
            } elseif (\strlen($line) > self::MAX_CONTROL || !$this->controls->note($line)) {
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
    }

    /** Waits for a piece of a blob. A signal or the end of the input gives ''. */
    private function piece(int $missing): string
    {
        return (string) $this->input->read(\min($missing, IncomingBlobs::PIECE), null);
    }

    /** Gives a message the bytes of its blobs that a chunk has from $at on, and returns where they end. */
    private function feed(IncomingBlobs $incoming, string $chunk, int $at): int
    {
        while ($incoming->missing() > 0 && $at < \strlen($chunk)) {
            $piece = \substr($chunk, $at, $incoming->missing());
            $at += \strlen($piece);
            $incoming->add($piece);
        }
        $this->incoming = $incoming->missing() > 0 && !$this->ended ? $incoming : null;
        if ($this->incoming === null) {
            $this->lines[] = $incoming->finish();
        }
        return $at;
    }
}
