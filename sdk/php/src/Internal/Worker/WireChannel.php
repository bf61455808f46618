<?php

declare(strict_types=1);

namespace Wproto\Internal\Worker;

use Wproto\Exception\CancelledException;
use Wproto\Internal\Client\Client;
use Wproto\Internal\Client\NestedTransport;
use Wproto\Internal\Wire\Failure;
use Wproto\Internal\Wire\Json;
use Wproto\Internal\Wire\Payload;
use Wproto\Internal\Wire\Record;
use Wproto\Internal\Wire\Select;
use Wproto\Internal\Wire\Streams;

/**
 * The channel of jobs that have a host. SIGTERM must not throw in here, where it would cut a message in two. A child
 * that a job forks neither reads nor writes the wire.
 */
final class WireChannel implements Channel
{
    /** @var array<string, bool> whether each capability is in effect */
    private array $capabilities = [];
    private int $logRank = Record::RANKS['info'];

    public function __construct(private readonly Session $session, private Runner $runner)
    {
    }

    public function setRunner(Runner $runner): void
    {
        $this->runner = $runner;
    }

    public function setLogRank(int $rank): void
    {
        $this->logRank = $rank;
    }

    /** @param array<string, bool> $capabilities */
    public function setCapabilities(array $capabilities): void
    {
        $this->capabilities = $capabilities;
    }

    public function current(): ?string
    {
        return $this->runner->current();
    }

    public function isCancelled(?string $key): bool
    {
        return $this->listen($key, null);
    }

    public function pause(?string $key, float $seconds): bool
    {
        // Bounded, for a signal that lands just before the wait.
        return $this->listen($key, \min($seconds, 1.0));
    }

    public function progress(?string $key, int|float $done, int|float|null $total, string $message): void
    {
        if ($key !== null && ($this->capabilities['progress'] ?? false) && !Forks::inChild()) {
            $members = "\"done\":" . Json::text($done) . ($total === null ? '' : ',"total":' . Json::text($total));
            $text = $message === '' ? '' : ',"message":' . Json::cut($message, $this->room($key) - \strlen($members));
            $this->notify('rpc.progress', $key, $members . $text);
        }
    }

    public function log(?string $key, Record $record): void
    {
        if (Record::RANKS[$record->level] < $this->logRank) {
            return;
        }
        if (($this->capabilities['log'] ?? false) && !Forks::inChild()) {
            $this->notify('rpc.log', $key, $record->members($this->room($key), $this->session->limits->depth));
        } else {
            $record->print();
        }
    }

    public function client(?string $key): Client
    {
        if (Forks::inChild()) {
            throw new \LogicException('this job belongs to the parent process, and a forked child cannot use it');
        }
        $inbox = $this->session->controls->inbox() ?? throw new \LogicException('this host does not run nested jobs');
        return $key === null
            ? throw new \LogicException('a notification has no id, so it can start no nested job')
            : NestedTransport::client($this->session, $this, $inbox, $key);
    }

    public function items(?string $key, \Generator $items, mixed $credit): string|Payload
    {
        $check = function () use ($key): void {
            if ($this->listen($key, 0.0)) {
                throw new CancelledException();
            }
        };
        $session = $this->session;
        if ($key === null || !\is_int($credit) || !($this->capabilities['items'] ?? false)) {
            return Items::collect($items, $session->limits, $check);
        }
        $head = "{\"jsonrpc\":\"2.0\",\"method\":\"rpc.item\",\"params\":{\"id\":$key,\"value\":";
        $session->controls->claim($key);
        Items::each($items, $check, function (mixed $item) use ($key, $head, $session, &$credit): void {
            $value = Json::value($item, $session->limits, 'item');
            while ($credit <= 0) {
                $credit += $session->controls->collect($key);
                if ($credit > 0 || $session->reader()->hasEnded()) {
                    break;
                }
                if ($this->pause($key, 1.0)) {
                    throw new CancelledException();
                }
            }
            $credit -= $this->send($head, $value);
        });
        return Json::value($items->getReturn(), $session->limits, 'result');
    }

    /** Bytes left in a notification's line for its own members. */
    private function room(?string $key): int
    {
        return $this->session->limits->line - 80 - \strlen($key ?? '');
    }

    private function notify(string $method, ?string $key, string $members): void
    {
        $id = $key === null ? '' : "\"id\":$key,";
        try {
            $this->send("{\"jsonrpc\":\"2.0\",\"method\":\"$method\",\"params\":{{$id}", $members);
        } catch (Failure) {
            Streams::log("an $method was over the line limit, and is left out");
        }
    }

    /** Writes a message, by default a notification whose params end with the value, and returns its size. */
    public function send(string $head, string|Payload $value, string $tail = '}'): int
    {
        $app = $this->session->app;
        $interruptible = $app->setInterruptible(false);
        try {
            return $this->session->writer()->message($head, $value, $tail);
        } finally {
            $app->setInterruptible($interruptible);
            if ($app->isTerminated()) {
                $app->terminate();
            }
        }
    }

    private function listen(?string $key, ?float $seconds): bool
    {
        if (Forks::inChild()) {
            Select::sleep($seconds ?? 0.0);
            return $this->session->isCancelled($key);
        }
        $app = $this->session->app;
        $interruptible = $app->setInterruptible(false);
        if (!$this->session->isCancelled($key)) {
            $this->runner->listen($key, $seconds);
        }
        $app->setInterruptible($interruptible);
        return $this->session->isCancelled($key);
    }
}
