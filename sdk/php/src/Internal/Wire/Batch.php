<?php

declare(strict_types=1);

namespace Wproto\Internal\Wire;

/** The replies to a batch, held until its last request has ended. */
final class Batch
{
    /** @var list<string> */
    private array $replies = [];
    /** The length of the line that they will make. */
    private int $length = 2;

    public function __construct(private int $open)
    {
    }

    public function length(): int
    {
        return $this->length;
    }

    /** @param string $line a reply with its LF */
    public function add(string $line): void
    {
        $this->replies[] = \substr($line, 0, -1);
        $this->length += \strlen($line);
    }

    /** Notes that a request has ended, and says whether it was the last. */
    public function countOff(): bool
    {
        $this->open--;
        return $this->open === 0;
    }

    /** Gives out the replies so far, if there are any. */
    public function takeLine(): ?string
    {
        $replies = $this->replies;
        $this->replies = [];
        return $replies ? '[' . \implode(',', $replies) . "]\n" : null;
    }
}
