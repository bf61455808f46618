<?php

declare(strict_types=1);

namespace Wproto\Internal\Client;

use Wproto\Internal\Wire\Failure;
use Wproto\Internal\Wire\Payload;

/** How a Client reaches its pool. */
interface Transport
{
    /** An id that no request on this wire has had. */
    public function nextId(): int;

    /**
     * Takes a message, as Writer::message() does. It may hold it until flush() or pump().
     *
     * @throws Failure if the message is over a limit
     */
    public function write(string $head, string|Payload $params, string $tail): void;

    /** Sends what is held. With $all false it sends only what needs no waiting. */
    public function flush(Client $client, bool $all): void;

    /**
     * Gives the client's receive() what has arrived, or calls its fail() once nothing more can. It waits up to $seconds
     * (null sets no bound) for news of $call, and may return early, or throw to end the caller's wait.
     */
    public function pump(Client $client, Call $call, ?float $seconds): void;
}
