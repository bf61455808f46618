<?php

declare(strict_types=1);

namespace Wproto\Internal\Client;

use Wproto\Internal\Wire\Controls;
use Wproto\Internal\Wire\Frame;
use Wproto\Internal\Wire\Input;
use Wproto\Internal\Wire\Limits;
use Wproto\Internal\Wire\Payload;
use Wproto\Internal\Wire\Reader;
use Wproto\Internal\Wire\Select;
use Wproto\Internal\Wire\Streams;
use Wproto\Loop;

/**
 * The wire to a "wproto serve --daemon" of its own. Nothing here blocks on a write, and every wait also reads.
 *
 * Of the fibers that wait in one loop, one watches the wire and the others are woken by their own calls.
 */
final class ServeTransport implements Transport
{
    private const CHUNK = 256 << 10;

    /** @var resource freeing it closes the wire, and does not wait */
    private readonly mixed $process;
    /** @var resource */
    private readonly mixed $input;
    private readonly Reader $reader;
    private int $lastId = 0;
    /** Messages that wait until $sending has gone. */
    private string $queued = '';
    private string $sending = '';
    private int $sent = 0;
    /** @var array<int, array<int, \Fiber>> by loop and fiber id: those that wait */
    private array $waiting = [];
    /** @var array<int, true> by loop id: one of them is watching the wire */
    private array $watching = [];
    /** @var array<int, true> by loop id: a task is sending the rest */
    private array $draining = [];

    /**
     * @param list<string> $argv
     * @param array<array-key, string> $env
     */
    public function __construct(
        array $argv,
        ?string $dir,
        array $env,
        private readonly Limits $limits,
        private readonly ?Loop $loop,
    ) {
        [$this->process, $this->input, $output] = Launch::start($argv, $dir, $env);
        $this->reader = new Reader(new Input($output), \PHP_INT_MAX, new Controls());
        $this->reader->setLimits(\PHP_INT_MAX, \PHP_INT_MAX);
    }

    /** Collects the first process, which has exited or is about to once the daemon has answered. */
    public function reap(): void
    {
        while (\proc_get_status($this->process)['running']) {
            \usleep(100);
        }
    }

    public function nextId(): int
    {
        return ++$this->lastId;
    }

    public function write(string $head, string|Payload $params, string $tail): void
    {
        $this->queued .= Frame::line($head, $params, $tail, $this->limits);
        if ($params instanceof Payload) {
            foreach ($params->blobs as $blob) {
                $this->queued .= $blob;
            }
        }
    }

    public function flush(Client $client, bool $all): void
    {
        while (!$this->push() && $all) {
            $this->wait($client, new Call(0, null), null);
        }
    }

    public function pump(Client $client, Call $call, ?float $seconds): void
    {
        $this->push();
        $this->wait($client, $call, $seconds);
    }

    /** Ends serve's input, even if a forked child has a copy, and waits until serve has gone. */
    public function close(Client $client): void
    {
        Streams::quietly(fn (): bool => \stream_socket_shutdown($this->input, \STREAM_SHUT_WR));
        while (!$this->reader->hasEnded()) {
            $this->pump($client, new Call(0, null), null);
        }
    }

    /** Sends what the socket takes, and says whether that was all. */
    private function push(): bool
    {
        while ($this->sending !== '' || $this->queued !== '') {
            if ($this->sending === '') {
                $this->sending = $this->queued;
                $this->queued = '';
            }
            $chunk = \substr($this->sending, $this->sent, self::CHUNK);
            $written = Streams::quietly(fn (): mixed => \fwrite($this->input, $chunk));
            if ($written === 0 && !$this->reader->hasEnded()) {
                return false;
            }
            // If serve has gone, the end of its output fails the jobs.
            $this->sent += $written ?: \strlen($this->sending);
            if ($this->sent >= \strlen($this->sending)) {
                [$this->sending, $this->sent] = ['', 0];
            }
        }
        return true;
    }

    private function wait(Client $client, Call $call, ?float $seconds): void
    {
        $fiber = $seconds === 0.0 ? null : \Fiber::getCurrent();
        $loop = $fiber === null ? null : Loop::current() ?? $this->loop;
        if ($fiber !== null && $loop !== null) {
            $readable = $this->park($client, $loop, $fiber, $call, $seconds);
            // Another task may have forked meanwhile.
            $client->guard();
            if (!$readable) {
                return;
            }
            $seconds = 0.0;
        } elseif ($this->sending !== '' && $seconds !== 0.0) {
            [$read, $write] = [[$this->reader->stream()], [$this->input]];
            Select::wait($read, $write, $seconds);
            $seconds = 0.0;
        }
        $client->receive($this->reader->take($seconds));
        if ($this->reader->hasEnded()) {
            $client->fail('wproto serve has ended; its stderr may say why');
        }
    }

    /** Lets the loop's other tasks run, and says whether there is something to read. */
    private function park(Client $client, Loop $loop, \Fiber $fiber, Call $call, ?float $seconds): bool
    {
        [$key, $id] = [\spl_object_id($loop), \spl_object_id($fiber)];
        if ($this->sending !== '' && !isset($this->draining[$key])) {
            $this->draining[$key] = true;
            $loop->defer(function () use ($client, $loop, $key): void {
                while (!$client->isInherited() && !$this->push()) {
                    $loop->writable($this->input);
                }
                unset($this->draining[$key]);
                \array_map($loop->resume(...), $this->waiting[$key] ?? []);
            });
        }
        $watches = !isset($this->watching[$key]);
        $this->waiting[$key][$id] = $fiber;
        $call->addWaker($id, static fn () => $loop->resume($fiber));
        try {
            if (!$watches) {
                $loop->suspend($seconds);
                return $this->reader->hasEnded();
            }
            $this->watching[$key] = true;
            return $loop->suspendOrReadable($this->reader->stream(), $seconds);
        } finally {
            unset($this->waiting[$key][$id]);
            $call->removeWaker($id);
            if ($watches) {
                unset($this->watching[$key]);
            }
            $this->handOver($loop);
        }
    }

    /** Wakes a waiting fiber to watch the wire, if none does. */
    private function handOver(Loop $loop): void
    {
        $key = \spl_object_id($loop);
        $heir = isset($this->watching[$key]) ? null : \array_key_last($this->waiting[$key]);
        if ($heir !== null) {
            $loop->resume($this->waiting[$key][$heir]);
        }
    }
}
