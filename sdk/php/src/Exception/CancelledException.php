<?php

declare(strict_types=1);

namespace Wproto\Exception;

/** Thrown into a handler whose job was cancelled. Let it pass, and the job's outcome is "cancelled". */
final class CancelledException extends \Exception
{
    public function __construct(string $message = 'cancelled')
    {
        parent::__construct($message);
    }
}
