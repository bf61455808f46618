<?php

declare(strict_types=1);

namespace Wproto\Internal\Wire;

use Wproto\Internal\Worker\FatalGuard;

/** Writes messages to the outgoing wire, whole and within the host's limits. */
final class Writer
{
    /** @var resource|null the socket for large blobs */
    private mixed $bulk = null;
    /** Whether the wire may end in something that was printed since the last message. */
    private bool $dirty = true;

    /**
     * @param resource $stream
     * @param bool $exposed whether other code can print to the wire, so that each message must begin by ending its line
     */
    public function __construct(private mixed $stream, private readonly Limits $limits, private bool $exposed)
    {
    }

    /** From now on nothing else prints to the wire. */
    public function markPrivate(): void
    {
        $this->exposed = false;
    }

    /**
     * @param resource $stream
     * @param resource|null $bulk the socket for large blobs
     */
    public function moveTo(mixed $stream, mixed $bulk): void
    {
        $this->stream = $stream;
        $this->bulk = $bulk;
    }

    /**
     * @param string $key the request's id as JSON text
     * @param bool $retiring whether to say that the worker is retiring
     */
    public function reply(string $key, string|Payload|Failure $outcome, ?Batch $batch, bool $retiring): void
    {
        if (\is_string($outcome) && $batch === null && !$retiring) {
            $line = "{\"jsonrpc\":\"2.0\",\"id\":$key,\"result\":$outcome}\n";
            $length = \strlen($line);
            if ($length <= $this->limits->line && !$this->dirty) {
                // As send(), without the cost of a call.
                $written = @\fwrite($this->stream, $line);
                if ($written !== $length) {
                    self::finish($this->stream, $line, (int) $written);
                }
                return;
            }
            unset($line);
        }
        $head = "{\"jsonrpc\":\"2.0\",\"id\":$key,";
        $tail = $retiring ? ',"meta":{"retire":true}' : '';
        if (!$outcome instanceof Failure) {
            try {
                if ($batch === null) {
                    $this->message("$head\"result\":", $outcome, $tail);
                } else {
                    $json = \is_string($outcome) ? $outcome : $outcome->inline();
                    $batch->add(Frame::line("$head\"result\":", $json, $tail, $this->limits, $batch->length()));
                }
                return;
            } catch (Failure $failure) {
                $outcome = $failure;
            }
        }
        $room = $this->limits->line - ($batch?->length() ?? 0) - \strlen("$head\"error\":$tail}");
        $line = "$head\"error\":" . $outcome->toJson($room, $this->limits->depth) . "$tail}\n";
        if ($batch === null) {
            $this->send($line);
        } else {
            $batch->add($line);
        }
    }

    /**
     * Writes a message as Frame makes it, with its blobs, and returns its size.
     *
     * @throws Failure if it is over a limit
     */
    public function message(string $head, string|Payload $value, string $tail): int
    {
        $line = Frame::line($head, $value, $tail, $this->limits);
        $this->send($line);
        if (\is_string($value)) {
            return \strlen($line) - 1;
        }
        $bytes = Limits::size($value->blobs);
        $stream = $bytes >= Protocol::BULK_SIZE ? $this->bulk ?? $this->stream : $this->stream;
        foreach ($value->blobs as $blob) {
            self::finish($stream, $blob, (int) @\fwrite($stream, $blob));
        }
        return \strlen($line) - 1 + $bytes;
    }

    public function endBatch(Batch $batch): void
    {
        $line = $batch->takeLine();
        if ($line !== null) {
            $this->send($line);
        }
    }

    /** @param string $line whole messages, each with its LF */
    public function send(string $line): void
    {
        if ($this->dirty) {
            $line = "\n" . $line;
            $this->dirty = $this->exposed;
        }
        $written = @\fwrite($this->stream, $line);
        if ($written !== \strlen($line)) {
            self::finish($this->stream, $line, (int) $written);
        }
    }

    /**
     * Completes a write that a signal or a full non-blocking pipe cut short.
     *
     * @param resource $stream
     */
    private static function finish(mixed $stream, string $line, int $offset): void
    {
        while ($offset < \strlen($line)) {
            [$read, $write] = [[], [$stream]];
            $written = Select::wait($read, $write, null)
                ? Streams::quietly(static fn (): mixed => \fwrite($stream, \substr($line, $offset, 65536)))
                : 0;
            if ($written === false) {
                Streams::log('the host has closed the wire');
                FatalGuard::quit(Protocol::EXIT_VIOLATION);
            }
            $offset += $written;
        }
    }
}
