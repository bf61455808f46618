<?php

declare(strict_types=1);

namespace Wproto\Internal\Wire;

use Wproto\Internal\Worker\FatalGuard;

/** The pipe from which a worker takes the right to start each job. */
final class Tickets
{
    /** @param resource $stream non-blocking and unbuffered */
    public function __construct(private readonly mixed $stream)
    {
    }

    /** Says whether the job may start. */
    public function take(int $id): bool
    {
        $wanted = \pack('J', $id);
        $ticket = \fread($this->stream, 8);
        while ($ticket !== $wanted) {
            if ($ticket === '' || $ticket === false) {
                return false;
            }
            // Big-endian numbers sort as their bytes do.
            if (\strlen($ticket) !== 8 || \strcmp($ticket, $wanted) > 0) {
                Streams::log("protocol violation: job $id found the ticket 0x" . \bin2hex($ticket));
                FatalGuard::quit(Protocol::EXIT_VIOLATION);
            }
            $ticket = \fread($this->stream, 8);
        }
        return true;
    }
}
