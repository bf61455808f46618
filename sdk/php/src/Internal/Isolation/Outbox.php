<?php

declare(strict_types=1);

namespace Wproto\Internal\Isolation;

use Wproto\Internal\Wire\Json;
use Wproto\Internal\Wire\Payload;
use Wproto\Internal\Wire\Streams;

/** Messages on their way to a fork, which reads them only when its job looks. */
final class Outbox
{
    private const PIECE = 65536;

    /** @var \SplQueue<string> */
    private readonly \SplQueue $queue;
    private int $offset = 0;

    /** @param resource $stream non-blocking */
    public function __construct(private readonly mixed $stream)
    {
        $this->queue = new \SplQueue();
    }

    public function isEmpty(): bool
    {
        return $this->queue->isEmpty();
    }

    public function add(string|Payload $message): void
    {
        if (\is_string($message)) {
            $this->queue->enqueue("$message\n");
            return;
        }
        $list = [];
        foreach ($message->blobs as $ref => $blob) {
            $list[] = ['ref' => (string) $ref, 'size' => \strlen($blob)];
        }
        $this->add(\substr(\rtrim($message->json), 0, -1) . ',"blobs":' . Json::text($list) . '}');
        \array_map($this->queue->enqueue(...), $message->blobs);
    }

    /** Writes what the link has room for. If the fork has gone, nothing is written. */
    public function flush(): void
    {
        while (!$this->queue->isEmpty()) {
            $text = (string) $this->queue->bottom();
            $piece = \substr($text, $this->offset, self::PIECE);
            $written = (int) Streams::quietly(fn (): mixed => \fwrite($this->stream, $piece));
            $this->offset += $written;
            if ($written < \strlen($piece)) {
                return;
            }
            if ($this->offset === \strlen($text)) {
                $this->queue->dequeue();
                $this->offset = 0;
            }
        }
    }
}
