<?php

declare(strict_types=1);

namespace Wproto\Internal\Thread;

/** The outcome of a callable that ran in this process. */
final class Inline
{
    public mixed $result = null;
    public ?\Throwable $error = null;

    public function __construct(callable $task)
    {
        try {
            $this->result = $task();
        } catch (\Throwable $error) {
            $this->error = $error;
        }
    }
}
