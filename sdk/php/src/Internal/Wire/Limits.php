<?php

declare(strict_types=1);

namespace Wproto\Internal\Wire;

/** What the host accepts in one message. */
final class Limits
{
    public int $line = Protocol::DEFAULT_LINE;
    public int $depth = Protocol::DEFAULT_DEPTH;
    public int $blob = Protocol::DEFAULT_BLOB;
    /** Whether blobs travel as bytes, and not as base64. */
    public bool $refs = false;

    /** For a message that is over a limit: the line's if a line of this length is, or else the blobs'. */
    public function refusal(int $line): Failure
    {
        $limit = $line > $this->line ? "line limit of $this->line" : "blob limit of $this->blob";
        return new Failure(Protocol::RESULT_TOO_LARGE, "the result is over the $limit bytes");
    }

    /** @param array<array-key, string> $blobs */
    public static function size(array $blobs): int
    {
        return \array_sum(\array_map(\strlen(...), $blobs));
    }
}
