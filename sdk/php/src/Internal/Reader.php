<?php

declare(strict_types=1);

namespace Wproto\Internal;

/** Splits the incoming wire into lines, and notes cancellations ahead of their turn. */
final class Reader
{
    private const CHUNK = 65536;
    private const MAX_CANCEL = 4096;
    private const SPIN_NANOS = 25_000;
    private const MAX_PENALTY = 255;

    public bool $ended = false;
    /** @var array<array-key, true> keys of the jobs named by an rpc.cancel that is read but not yet reached */
    public array $cancels = [];
    /** @var list<string|null> */
    private array $lines = [];
    private string $partial = '';
    private bool $skipping = false;
    private int $skipSpins = 0;
    private int $penalty = 0;
    private readonly \Closure $ignore;

    /**
     * @param resource $stream
     * @param int $limit the most bytes of one line to hold
     */
    public function __construct(public mixed $stream, public int $limit)
    {
        $this->ignore = static fn (): bool => true;
    }

    /**
     * Returns the lines that have arrived, waiting as fill() does if there are none.
     *
     * @return list<string|null> null stands for a line that was dropped for its length
     */
    public function take(?float $seconds): array
    {
        if (!$this->lines) {
            $this->fill($seconds);
        }
        $lines = $this->lines;
        $this->lines = [];
        return $lines;
    }

    /** @return list<string|null> what take() would return, with no read */
    public function drain(): array
    {
        [$lines, $this->lines] = [$this->lines, []];
        return $lines;
    }

    /** Reads once, and says whether anything came. A signal ends the wait; null sets no other bound. */
    public function fill(?float $seconds): bool
    {
        if ($this->ended) {
            return false;
        }
        $read = [$this->stream];
        $none = null;
        // PHP restarts a read that a signal interrupts, so the waiting is done in select.
        \set_error_handler($this->ignore);
        $micros = $seconds === null ? null : (int) ($seconds * 1e6);
        $ready = ($micros !== 0 && $this->spin())
            || \stream_select($read, $none, $none, $micros === null ? null : 0, $micros);
        $chunk = $ready ? (string) \fread($this->stream, self::CHUNK) : '';
        \restore_error_handler();
        if ($chunk === '') {
            if (!$ready || !\feof($this->stream)) {
                return false;
            }
            $this->ended = true;
            $chunk = "\n";
        }
        $lines = \explode("\n", $chunk);
        $rest = \array_pop($lines);
        if ($lines) {
            if ($this->skipping) {
                $this->skipping = false;
                $lines[0] = '';
            } elseif ($this->partial !== '') {
                $this->partial .= $lines[0];
                $lines[0] = $this->partial;
                $this->partial = '';
            }
            if (\str_contains($chunk, '.cancel') || \str_contains($lines[0], '.cancel')) {
                $this->noteCancels($lines);
            }
            if ($this->lines) {
                \array_push($this->lines, ...$lines);
            } else {
                $this->lines = $lines;
            }
        }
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

    /** @param array<int, string> $lines */
    private function noteCancels(array $lines): void
    {
        foreach ($lines as $line) {
            if (\strlen($line) > \min(self::MAX_CANCEL, $this->limit) || !\str_contains($line, 'rpc.cancel')) {
                continue;
            }
            try {
                $request = Request::parse($line, Protocol::DEFAULT_DEPTH);
            } catch (Failure) {
                // It is answered when its turn comes.
                continue;
            }
            $key = $request instanceof Request ? $request->cancels() : null;
            if ($key !== null) {
                $this->cancels[$key] = true;
            }
        }
    }
}
