<?php

declare(strict_types=1);

namespace Wproto\Internal\Client;

use Wproto\Blob;
use Wproto\Exception\OutcomeException;
use Wproto\Handle;
use Wproto\Internal\Loop\TimerHeap;
use Wproto\Internal\Wire\Failure;
use Wproto\Internal\Wire\Json;
use Wproto\Internal\Wire\Limits;
use Wproto\Internal\Wire\Payload;
use Wproto\Internal\Wire\Protocol;

/** The client of a pool: it numbers requests, and matches what comes back to them. */
final class Client
{
    private const CLOSED = -32054;
    /** How long map() holds requests back to write them together. */
    private const BATCH_NANOS = 1_000_000;
    /** No less than a blob's entry in its line, which the Reader cuts off. */
    private const BLOB_ENTRY = 112;

    /** The most jobs that one map() has open. */
    private int $window = 1024;
    /** The pool puts its jobs in a durable queue, and says when it has. */
    private bool $stores = false;
    /** @var array<int, Call> the unanswered requests */
    private array $open = [];
    /** Why no more requests are taken. */
    private ?string $refusal = null;
    /** @var \SplQueue<\Closure(): mixed> run between reads, so that one that throws or waits loses no message */
    private readonly \SplQueue $callbacks;
    private readonly int|false $owner;

    public function __construct(private readonly Transport $transport, private readonly Limits $limits)
    {
        $this->callbacks = new \SplQueue();
        $this->owner = \getmypid();
    }

    /** Takes what the pool has said of itself. The window only ever narrows. */
    public function configure(int $window, bool $stores): void
    {
        $this->window = \min($this->window, $window);
        $this->stores = $stores;
    }

    public function isOpen(): bool
    {
        return $this->refusal === null;
    }

    /** Whether this process is a fork of the one that made the client. */
    public function isInherited(): bool
    {
        return \getmypid() !== $this->owner;
    }

    /**
     * @param array<array-key, mixed> $params
     * @param array<string, mixed> $meta more members for the request's meta, here and below
     * @throws OutcomeException if the job is for a queue, and was not stored
     */
    public function submit(string $method, array $params, Options $options, array $meta = []): Handle
    {
        $call = $this->start($method, $params, $options, $options->tail(false, $meta));
        if ($this->stores) {
            $this->wait($call, null, static fn (): bool => $call->isStored());
            $error = $call->error();
            if (!$call->isStored() && $error !== null) {
                throw $error;
            }
        }
        return new Handle($this, $call);
    }

    /**
     * Sends a control message and returns its result.
     *
     * @param array<string, mixed> $params
     */
    public function control(string $method, array $params): mixed
    {
        return $this->result($this->start($method, $params, null, ''));
    }

    /**
     * @param iterable<mixed, mixed> $inputs
     * @param array<string, mixed> $meta
     * @return \Generator<mixed, mixed>
     */
    public function map(string $method, iterable $inputs, Options $options, array $meta = []): \Generator
    {
        [$name, $tail] = [Json::text($method), $options->tail(false, $meta)];
        $source = (static fn (): \Generator => yield from $inputs)();
        /** @var array<int, Call> $calls */
        $calls = [];
        $keys = [];
        [$first, $next, $problem] = [0, 0, null];
        /** @var bool $more */
        $more = true;
        try {
            while (true) {
                if ($more && 2 * \count($calls) <= $this->window) {
                    $this->guard();
                    $until = \hrtime(true) + self::BATCH_NANOS;
                    try {
                        do {
                            if ($next > 0) {
                                $source->next();
                            }
                            $more = $source->valid();
                            if (!$more) {
                                break;
                            }
                            $input = $source->current();
                            $params = \is_array($input) ? $input : [$input];
                            $calls[$next] = $this->request($name, $params, $options, $tail);
                            $keys[$next] = $source->key();
                            $next++;
                        } while (\count($calls) < $this->window && \hrtime(true) < $until);
                    } catch (\Throwable $problem) {
                        // It is thrown in its turn, after the results of the inputs before it.
                        $more = false;
                    }
                    $this->guard();
                    $this->transport->flush($this, true);
                    if ($more && 2 * \count($calls) <= $this->window && !$this->wait($calls[$first], 0.0)) {
                        continue;
                    }
                }
                if ($calls === []) {
                    break;
                }
                $call = $calls[$first];
                $key = $keys[$first];
                if (!$call->isDone() || !$this->callbacks->isEmpty()) {
                    $this->wait($call, null);
                }
                $result = $call->result();
                unset($calls[$first], $keys[$first]);
                $first++;
                yield $key => $result;
            }
        } finally {
            $this->cancel(...$calls);
        }
        if ($problem !== null) {
            throw $problem;
        }
    }

    /**
     * @param array<array-key, mixed> $params
     * @param array<string, mixed> $meta
     * @return \Generator<int, mixed, mixed, mixed>
     */
    public function stream(string $method, array $params, Options $options, array $meta = []): \Generator
    {
        $call = $this->start($method, $params, $options, $options->tail(true, $meta));
        $streamed = false;
        try {
            while (!$call->isDone() || $call->hasItems()) {
                $this->wait($call, null, static fn (): bool => $call->hasItems());
                foreach ($call->takeItems() as [$value, $cost]) {
                    $streamed = true;
                    yield $value;
                    $this->repay($call, $cost);
                }
            }
        } finally {
            $this->cancel($call);
        }
        $result = $this->result($call);
        if (!$streamed && \is_array($result) && \array_is_list($result)) {
            yield from $result;
        }
        return $result;
    }

    /**
     * Waits for the reply, or until $enough says so. False means that the timeout came first.
     *
     * @param (\Closure(): bool)|null $enough
     */
    public function wait(Call $call, ?float $timeout, ?\Closure $enough = null): bool
    {
        $deadline = $timeout === null || $timeout > 1e9 ? null : TimerHeap::now() + $timeout;
        $left = null;
        while (true) {
            while (!$this->callbacks->isEmpty() && !$this->isInherited()) {
                $this->callbacks->dequeue()();
            }
            $met = $call->isDone() || ($enough !== null && $enough());
            if ($met || $left === 0.0) {
                return $met;
            }
            $this->guard();
            $left = $deadline === null ? null : \max(0.0, $deadline - TimerHeap::now());
            $this->transport->pump($this, $call, $left);
        }
    }

    /** @throws OutcomeException */
    public function result(Call $call): mixed
    {
        $this->wait($call, null);
        return $call->result();
    }

    /** Never waits, since it runs when a generator is destroyed, where a fiber cannot be suspended. */
    public function cancel(Call ...$calls): void
    {
        if ($this->isInherited()) {
            return;
        }
        // The last first, or each cancellation would free a slot for a job that is about to be cancelled.
        foreach (\array_reverse($calls) as $call) {
            if (!$call->isDone()) {
                $this->transport->write('{"jsonrpc":"2.0","method":"rpc.cancel","params":', "{\"id\":$call->id}", '');
            }
        }
        $this->transport->flush($this, false);
    }

    /** Takes no more requests, and waits for those that are open. */
    public function finish(): void
    {
        $this->refusal ??= 'the pool is closed';
        foreach ($this->open as $call) {
            $this->wait($call, null);
        }
    }

    /** Ends every open request with this error, and rejects later ones. */
    public function fail(string $message, int $code = Protocol::CRASHED): void
    {
        $this->refusal ??= $message;
        [$open, $this->open] = [$this->open, []];
        foreach ($open as $call) {
            $error = new OutcomeException(($call->isStored() ? 'the job may still run, but ' : '') . $message, $code);
            $call->end(null, $error);
        }
    }

    /**
     * Takes replies and notifications. It runs none of the application's code.
     *
     * @param list<string|Payload|null> $lines as the Reader gives them
     */
    public function receive(array $lines): void
    {
        // One search for all the lines is much cheaper than one for each.
        $texts = '';
        foreach ($lines as $line) {
            $texts .= \is_string($line) ? $line : '';
        }
        $doubtful = Json::isRisky($texts);
        foreach ($lines as $line) {
            if ($line === '') {
                continue;
            }
            $json = $line instanceof Payload ? $line->json : (string) $line;
            $message = \json_decode($json, true, $this->limits->depth + 3, \JSON_BIGINT_AS_STRING);
            if (!\is_array($message) || (!isset($message['id']) && !isset($message['method']))) {
                $this->fail('the pool sent a reply that cannot be read: ' . Json::cut($json, 300), -32045);
                continue;
            }
            $cost = \strlen($json);
            if ($line instanceof Payload) {
                $cost += Limits::size($line->blobs) + self::BLOB_ENTRY * \count($line->blobs);
                $message = (array) $line->resolve($message);
            }
            if ($doubtful || $line instanceof Payload) {
                $this->refuseInfinity($message, $json);
            }
            if (isset($message['method'])) {
                $this->note((string) $message['method'], (array) ($message['params'] ?? []), $cost);
                continue;
            }
            $call = $this->open[(int) $message['id']] ?? null;
            if ($call === null) {
                continue;
            }
            unset($this->open[$call->id]);
            if ($line instanceof Payload && $line->problem !== null) {
                $call->end(null, new OutcomeException("the result's blobs did not arrive whole", -32045));
            } elseif (isset($message['error'])) {
                $error = (array) $message['error'];
                $data = (array) ($error['data'] ?? []);
                $call->end(null, new OutcomeException((string) ($error['message'] ?? ''), (int) $error['code'], $data));
            } else {
                $call->end($message['result'] ?? null, null);
            }
        }
    }

    /** @param array<array-key, mixed> $params */
    private function note(string $method, array $params, int $cost): void
    {
        $call = $this->open[(int) ($params['id'] ?? 0)] ?? null;
        $options = $call?->options;
        if ($call === null || $options === null) {
            return;
        }
        $text = $params['message'] ?? '';
        if ($method === 'rpc.item') {
            $call->addItem($params['value'] ?? null, $cost);
        } elseif ($method === 'rpc.stored') {
            $call->markStored();
        } elseif ($method === 'rpc.started') {
            $call->markStarted((int) ($params['pid'] ?? 0));
        } elseif ($method === 'rpc.progress') {
            $this->later($options->onProgress, $params['done'] ?? 0, $params['total'] ?? null, $text);
        } elseif ($method === 'rpc.log') {
            $this->later($options->onLog, $params['level'] ?? 'info', $text, $params['fields'] ?? []);
        } elseif ($method === 'rpc.output') {
            [$stream, $data] = [$params['stream'] ?? 'stdout', $params['data'] ?? ''];
            $bytes = $data instanceof Blob ? $data->bytes : (string) \base64_decode((string) $data, true);
            if ($options->capture) {
                $this->capture($call, $stream === 'stderr' ? 'stderr' : 'stdout', $bytes);
            }
            $this->later($options->onOutput, $stream, $bytes);
            $this->callbacks->enqueue(fn () => $this->repay($call, $cost));
        }
        $call->wake();
    }

    /**
     * PHP decodes a number that is too large for a float, as other languages can send, to INF.
     *
     * @param array<array-key, mixed> $message
     */
    private function refuseInfinity(array $message, string $json): void
    {
        $isItem = ($message['method'] ?? null) === 'rpc.item';
        $about = $isItem ? (array) ($message['params'] ?? []) : $message;
        $value = $about[$isItem ? 'value' : 'result'] ?? null;
        if (!\is_float($value) && !(\is_array($value) && Json::isRisky($json))) {
            return;
        }
        $path = self::pathOfInfinity($value);
        $call = $this->open[(int) ($about['id'] ?? 0)] ?? null;
        if ($path !== null && $call !== null) {
            $name = $isItem ? 'item' : 'result';
            $this->cancelWithFault($call, "$name$path is a number beyond the range of a float", Protocol::UNENCODABLE);
        }
    }

    private static function pathOfInfinity(mixed $value): ?string
    {
        foreach (\is_array($value) ? $value : [] as $key => $member) {
            $rest = self::pathOfInfinity($member);
            if ($rest !== null) {
                return (\is_int($key) ? "[$key]" : ".$key") . $rest;
            }
        }
        return \is_float($value) && \is_infinite($value) ? '' : null;
    }

    private function capture(Call $call, string $stream, string $bytes): void
    {
        $fits = $call->addOutput($stream, $bytes);
        if (!$fits) {
            $message = "the job's $stream is over the capture limit of " . Capture::LIMIT . ' bytes';
            $this->cancelWithFault($call, $message, Protocol::RESULT_TOO_LARGE);
        }
    }

    private function cancelWithFault(Call $call, string $message, int $code): void
    {
        $call->setFault(new OutcomeException($message, $code));
        $this->callbacks->enqueue(fn () => $this->cancel($call));
    }

    private function later(?callable $callback, mixed ...$args): void
    {
        if ($callback !== null) {
            $this->callbacks->enqueue(static fn (): mixed => $callback(...$args));
        }
    }

    private function repay(Call $call, int $cost): void
    {
        $due = $call->owe($cost);
        if ($due > 0 && !$this->isInherited()) {
            $params = "{\"id\":$call->id,\"bytes\":$due}";
            $this->transport->write('{"jsonrpc":"2.0","method":"rpc.credit","params":', $params, '');
            $this->transport->flush($this, false);
        }
    }

    /** @param array<array-key, mixed> $params */
    private function start(string $method, array $params, ?Options $options, string $tail): Call
    {
        $this->guard();
        $call = $this->request(Json::text($method), $params, $options, $tail);
        $this->transport->flush($this, true);
        return $call;
    }

    /**
     * @param string $name the method, as JSON
     * @param array<array-key, mixed> $params
     */
    private function request(string $name, array $params, ?Options $options, string $tail): Call
    {
        $id = $this->transport->nextId();
        $call = new Call($id, $options);
        if ($this->refusal !== null) {
            $call->end(null, new OutcomeException($this->refusal, self::CLOSED));
            return $call;
        }
        try {
            $head = "{\"jsonrpc\":\"2.0\",\"id\":$id,\"method\":$name,\"params\":";
            $this->transport->write($head, Json::value($params, $this->limits), $tail);
            $this->open[$id] = $call;
        } catch (Failure $failure) {
            if ($failure->errorCode === Protocol::UNENCODABLE) {
                throw new \InvalidArgumentException($failure->getMessage());
            }
            // Limits words its refusals for a worker.
            $message = \str_replace('the result', 'the request', $failure->getMessage());
            $call->end(null, new OutcomeException($message, Protocol::REQUEST_TOO_LARGE));
        }
        return $call;
    }

    /** @throws \LogicException in a fork, which must neither read nor write the wire */
    public function guard(): void
    {
        if ($this->isInherited()) {
            throw new \LogicException('this job belongs to the parent process, and a forked child cannot use it');
        }
    }
}
