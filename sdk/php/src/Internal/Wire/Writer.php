<?php

declare(strict_types=1);

namespace Wproto\Internal\Wire;

use Wproto\Internal\Worker\FatalGuard;

/** Writes messages to the outgoing wire, whole and within the host's limits. */
final class Writer
{
    /** Whether other code can print to the wire, so that each message must begin by ending its line. */
    public bool $exposed = true;
    /** Whether replies say that the worker is retiring. */
    public bool $retiring = false;
    /** @var resource|null the socket for large blobs */
    public mixed $bulk = null;
    /** Whether the wire may end in something that was printed since the last message. */
    private bool $dirty = true;

    /** @param resource $stream */
    public function __construct(public mixed $stream, private readonly Limits $limits)
    {
    }

    /** @param string $key the request's id as JSON text */
    public function reply(string $key, string|Payload|Failure $outcome, ?Batch $batch = null): void
    {
        if (\is_string($outcome) && $batch === null && !$this->retiring) {
            $line = "{\"jsonrpc\":\"2.0\",\"id\":$key,\"result\":$outcome}\n";
            if (\strlen($line) <= $this->limits->line) {
                if ($this->dirty) {
                    $this->send($line);
                    return;
                }
                // send(), without the cost of a call.
                $written = @\fwrite($this->stream, $line);
                if ($written !== \strlen($line)) {
                    self::finish($this->stream, $line, (int) $written);
                }
                return;
            }
            unset($line);
        }
        $head = "{\"jsonrpc\":\"2.0\",\"id\":$key,";
        $tail = $this->retiring ? ',"meta":{"retire":true}' : '';
        if (!$outcome instanceof Failure) {
            try {
                $this->message("$head\"result\":", $outcome, $tail, $batch);
                return;
            } catch (Failure $failure) {
                $outcome = $failure;
            }
        }
        $room = $this->limits->line - ($batch->length ?? 0) - \strlen("$head\"error\":$tail}");
        $this->put("$head\"error\":" . $outcome->toJson($room, $this->limits->depth) . "$tail}\n", $batch);
    }

    /**
     * Writes a message that has a value between two pieces of text, closes it, and returns its size.
     *
     * @throws Failure if it is over a limit
     */
    public function message(string $head, string|Payload $value, string $tail, ?Batch $batch = null): int
    {
        $blobs = [];
        $bytes = 0;
        if ($value instanceof Payload) {
            if ($batch !== null) {
                /** @var array<string, string> $texts */
                $texts = \array_map(\base64_encode(...), $value->blobs);
                $value = \strtr($value->json, $texts);
            } else {
                [$value, $blobs] = [$value->json, $value->blobs];
                $list = [];
                foreach ($blobs as $ref => $blob) {
                    $list[] = "{\"ref\":\"$ref\",\"size\":" . \strlen($blob) . '}';
                    $bytes += \strlen($blob);
                }
                $tail .= $list ? ',"blobs":[' . \implode(',', $list) . ']' : '';
            }
        }
        $line = "$head$value$tail}\n";
        if ($blobs === [] && $batch === null && \strlen($line) <= $this->limits->line) {
            $this->send($line);
            return \strlen($line) - 1;
        }
        $failure = $this->limits->refuse(\strlen($line) - 1 + ($batch->length ?? 0), $bytes);
        if ($failure !== null) {
            throw $failure;
        }
        $this->put($line, $batch);
        $stream = $bytes >= Protocol::BULK_SIZE ? $this->bulk ?? $this->stream : $this->stream;
        foreach ($blobs as $blob) {
            self::finish($stream, $blob, (int) @\fwrite($stream, $blob));
        }
        return \strlen($line) - 1 + $bytes;
    }

    public function endBatch(Batch $batch): void
    {
        if ($batch->replies) {
            $this->send('[' . \implode(',', $batch->replies) . "]\n");
            $batch->replies = [];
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

    private function put(string $line, ?Batch $batch): void
    {
        if ($batch === null) {
            $this->send($line);
        } else {
            $batch->replies[] = \substr($line, 0, -1);
            $batch->length += \strlen($line);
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
