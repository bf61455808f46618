<?php

declare(strict_types=1);

namespace Wproto\Internal\Client;

use Wproto\Exception\OutcomeException;

/** What a Client knows of one request. */
final class Call
{
    public int $id = 0;
    public bool $done = false;
    /** A queue has the job, so it no longer depends on this script. */
    public bool $stored = false;
    public mixed $result = null;
    public ?OutcomeException $error = null;
    public ?int $pid = null;
    public ?Options $options = null;
    /** @var list<array{mixed, int}> the items that are not yet taken, each with its cost in credit */
    public array $items = [];
    /** @var array<string, Capture> by stream, once it has had output */
    public array $captures = [];
    /** The job is being cancelled for this reason, and ends with it whatever its own outcome. */
    public ?OutcomeException $fault = null;
    /** Credit that was used and is not yet returned. */
    public int $owed = 0;
    /** @var array<int, \Closure(): void> called at any news; a transport adds and removes them */
    public array $wakers = [];

    public function wake(): void
    {
        foreach ($this->wakers as $waker) {
            $waker();
        }
    }
}
