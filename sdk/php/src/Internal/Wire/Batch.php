<?php

declare(strict_types=1);

namespace Wproto\Internal\Wire;

/** The replies to a batch, held until its last request has ended. */
final class Batch
{
    /** @var list<string> */
    public array $replies = [];
    /** The length of the line that they will make. */
    public int $length = 2;

    public function __construct(public int $open)
    {
    }
}
