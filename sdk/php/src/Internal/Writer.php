<?php

declare(strict_types=1);

namespace Wproto\Internal;

/** Writes replies to the outgoing wire, whole and within the host's limits. */
final class Writer
{
    public int $lineLimit = Protocol::DEFAULT_LINE;
    public int $depthLimit = Protocol::DEFAULT_DEPTH;
    /** Whether other code can print to the wire, so that each message must begin by ending its line. */
    public bool $exposed = true;
    /** Whether replies say that the worker is retiring. */
    public bool $retiring = false;
    /** Whether the wire may end in something that was printed since the last message. */
    private bool $dirty = true;
    /** @var list<string>|null the replies so far, while a batch runs */
    private ?array $batch = null;
    private int $batchLength = 0;

    /** @param resource $stream */
    public function __construct(public mixed $stream)
    {
    }

    /** @param string $key the request's id as JSON text */
    public function result(string $key, string $json): void
    {
        $line = $this->retiring
            ? "{\"jsonrpc\":\"2.0\",\"id\":$key,\"result\":$json,\"meta\":{\"retire\":true}}\n"
            : "{\"jsonrpc\":\"2.0\",\"id\":$key,\"result\":$json}\n";
        if (\strlen($line) - 1 + $this->batchLength <= $this->lineLimit) {
            $this->send($line);
            return;
        }
        $this->error($key, $this->tooLarge());
    }

    public function tooLarge(): Failure
    {
        return new Failure(Protocol::RESULT_TOO_LARGE, "the result is over the line limit of $this->lineLimit bytes");
    }

    public function error(string $key, Failure $failure): void
    {
        $head = "{\"jsonrpc\":\"2.0\",\"id\":$key,\"error\":";
        $tail = $this->retiring ? ',"meta":{"retire":true}}' : '}';
        $room = $this->lineLimit - $this->batchLength - \strlen($head . $tail);
        $this->send($head . $failure->toJson($room, $this->depthLimit) . $tail . "\n");
    }

    /** Holds replies back until endBatch(). */
    public function beginBatch(): void
    {
        $this->batch = [];
        $this->batchLength = \strlen('[]');
    }

    public function endBatch(): void
    {
        $replies = $this->batch;
        $this->batch = null;
        $this->batchLength = 0;
        if ($replies) {
            $this->send('[' . \implode(',', $replies) . "]\n");
        }
    }

    /** @param string $line a whole message, with its LF */
    public function send(string $line): void
    {
        if ($this->batch !== null) {
            $this->batch[] = \substr($line, 0, -1);
            $this->batchLength += \strlen($line);
            return;
        }
        if ($this->dirty) {
            $line = "\n" . $line;
            $this->dirty = $this->exposed;
        }
        $written = @\fwrite($this->stream, $line);
        if ($written !== \strlen($line)) {
            Streams::quietly(fn () => $this->finish($line, (int) $written));
        }
    }

    /** Completes a write that a signal or a full non-blocking pipe cut short. */
    private function finish(string $line, int $offset): void
    {
        while ($offset < \strlen($line)) {
            $write = [$this->stream];
            $none = null;
            if (!\stream_select($none, $write, $none, null, null)) {
                continue;
            }
            $written = \fwrite($this->stream, \substr($line, $offset, 65536));
            if ($written === false) {
                Streams::log('the host has closed the wire');
                exit(Protocol::EXIT_VIOLATION);
            }
            $offset += $written;
        }
    }
}
