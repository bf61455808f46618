<?php

declare(strict_types=1);

namespace Wproto\Internal\Client;

use Wproto\Exception\CancelledException;
use Wproto\Internal\Wire\Inbox;
use Wproto\Internal\Wire\Payload;
use Wproto\Internal\Wire\Protocol;
use Wproto\Internal\Worker\Session;
use Wproto\Internal\Worker\WireChannel;

/** Carries one job's nested jobs over the worker's own wire. */
final class NestedTransport implements Transport
{
    /** Well below the number of jobs that a pool lets wait, since a nested job past that is rejected. */
    private const WINDOW = 32;
    private const META = ',"meta":{';

    private function __construct(
        private readonly Session $session,
        private readonly WireChannel $channel,
        private readonly Inbox $inbox,
        private readonly string $key,
    ) {
    }

    public static function client(Session $session, WireChannel $channel, Inbox $inbox, string $key): Client
    {
        $client = new Client(new self($session, $channel, $inbox, $key), $session->limits);
        $client->configure(self::WINDOW, stores: false);
        return $client;
    }

    public function nextId(): int
    {
        return $this->inbox->nextId();
    }

    public function write(string $head, string|Payload $params, string $tail): void
    {
        $id = Inbox::requestId($head);
        if (!$this->isRunning()) {
            // The host has cancelled what the job left open.
            if ($id === null) {
                return;
            }
            throw new \LogicException('the job has ended, and can start no nested job');
        }
        if ($id !== null) {
            $rest = \substr($tail, \strlen(self::META), -1);
            $tail = self::META . "\"parent\":$this->key" . ($rest === '' ? '}' : ",$rest}");
            $this->session->controls->claim($this->key);
            $this->inbox->expect($id, $this->key);
        }
        $this->channel->send($head, $params, $tail);
    }

    /** Nothing is held. */
    public function flush(Client $client, bool $all): void
    {
    }

    /** @throws CancelledException from a wait, if the job is cancelled */
    public function pump(Client $client, Call $call, ?float $seconds): void
    {
        if (!$this->isRunning()) {
            $client->fail('the job that started it has ended', Protocol::CANCELLED);
            return;
        }
        $reader = $this->session->reader();
        $reader->sift();
        $cancelled = $seconds === 0.0 || $reader->hasEnded() || $this->inbox->hasMail($this->key)
            ? $this->channel->isCancelled($this->key)
            : $this->channel->pause($this->key, $seconds ?? \INF);
        if ($cancelled && $seconds !== 0.0) {
            throw new CancelledException();
        }
        $reader->sift();
        $client->receive($this->inbox->collect($this->key));
        if ($reader->hasEnded()) {
            $client->fail("the worker's input ended before the nested job's reply");
        }
    }

    private function isRunning(): bool
    {
        return $this->session->controls->isClaimed($this->key) || $this->channel->current() === $this->key;
    }
}
