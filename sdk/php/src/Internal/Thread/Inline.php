<?php

declare(strict_types=1);

namespace Wproto\Internal\Thread;

/** The outcome of a callable that ran in this process. */
final class Inline
{
    public readonly mixed $result;
    public readonly ?\Throwable $error;

    public function __construct(callable $task)
    {
        $result = null;
        $error = null;
        try {
            $result = $task();
        } catch (\Throwable $caught) {
            $error = $caught;
        }
        $this->result = $result;
        $this->error = $error;
    }
}
