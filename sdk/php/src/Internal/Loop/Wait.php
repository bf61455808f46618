<?php

declare(strict_types=1);

namespace Wproto\Internal\Loop;

use Fiber;

/** One pause of one fiber. */
final class Wait
{
    /** Null until the wait ends; then true for its event, false for its timeout, or why it cannot go on. */
    public bool|string|null $result = null;

    public function __construct(public readonly Fiber $fiber)
    {
    }

    public function isPending(): bool
    {
        return $this->result === null;
    }
}
