<?php

declare(strict_types=1);

namespace Wproto\Internal\Loop;

use Fiber;

/** One pause of one fiber. */
final class Wait
{
    /** Null until the wait ends; then true for its event, false for its timeout, or why it cannot go on. */
    private bool|string|null $result = null;

    public function __construct(public readonly Fiber $fiber)
    {
    }

    public function isPending(): bool
    {
        return $this->result === null;
    }

    public function end(bool|string $result): void
    {
        $this->result = $result;
    }

    public function result(): bool|string|null
    {
        return $this->result;
    }
}
