<?php

declare(strict_types=1);

namespace Wproto\Internal\Wire;

use Wproto\Internal\Worker\Application;

/** A request in any form that JSON-RPC allows. */
final class Request
{
    private const NUL_KEY = '/(?<!\\\\)"\\\\u0000((?:[^"\\\\]++|\\\\.)*+"\s*+:)/';

    /** The id as JSON text, or null for a notification. */
    public ?string $key = 'null';
    public int|float|string|null $id = null;
    public string $method = '';
    /** @var array<array-key, mixed> with nested JSON objects as stdClass objects */
    public array $params = [];
    /** Why this is not a valid request. Such a one is answered even if it has no id. */
    public ?Failure $invalid = null;
    /** @var array<array-key, Unencodable> by key in params, what is wrong with each value that PHP cannot represent */
    public array $lossy = [];
    public ?Batch $batch = null;
    /** @var array<array-key, string> by key in params, the digits of each integer outside 64 bits */
    private array $huge = [];
    private bool $named = false;
    /** @var array<array-key, mixed> */
    private array $meta = [];

    /**
     * @return self|non-empty-list<self> a list for a batch
     * @throws Failure if no id can be read from the line
     */
    public static function parse(string $line, int $depth): self|array
    {
        $batch = ($line[\strspn($line, " \t\r")] ?? '') === '[';
        // json_decode() counts one level more than the arrays and objects.
        $levels = $depth + ($batch ? 3 : 2);
        $message = \json_decode($line, false, $levels);
        $exact = null;
        if (\json_last_error() === \JSON_ERROR_INVALID_PROPERTY_NAME) {
            // Decodes with those keys renamed. The exact form below shows which requests had one.
            $message = \json_decode((string) \preg_replace(self::NUL_KEY, '"?$1', $line), false, $levels);
        }
        if (\json_last_error() === \JSON_ERROR_DEPTH) {
            throw new Failure(Protocol::REQUEST_TOO_LARGE, "the request is over the depth limit of $depth");
        }
        if (\json_last_error() !== \JSON_ERROR_NONE) {
            throw new Failure(Protocol::NOT_JSON, 'not JSON: ' . \json_last_error_msg());
        }
        if (Json::isRisky($line)) {
            $exact = \json_decode($line, true, $levels, \JSON_BIGINT_AS_STRING);
        }
        if (!\is_array($message)) {
            return new self($message, $exact);
        }
        $requests = [];
        foreach ($message as $index => $member) {
            $requests[] = new self($member, \is_array($exact) ? $exact[$index] : null);
        }
        return $requests ?: throw new Failure(Protocol::INVALID_REQUEST, 'invalid request: an empty batch');
    }

    /** Returns the job's result as JSON, or throws. */
    public function run(Application $app, Limits $limits): string|Payload
    {
        $method = $this->invalid === null ? $app->method($this->method) : throw $this->invalid;
        foreach ($this->lossy as $key => $loss) {
            $name = $this->named ? (string) $key : $method->nameAt((int) $key);
            if (!isset($this->huge[$key]) || !$method->takesAsFloat($name, $this->huge[$key])) {
                throw Failure::lossy($name, $loss);
            }
        }
        return $app->run($method, $this->id, $this->key, $this->params, $this->named, true, $this->meta, $limits);
    }

    /** Whether the host wants to be told of the job's start. */
    public function isWatched(): bool
    {
        return $this->key !== null && ($this->meta['watch'] ?? null) === true;
    }

    /** Puts the message's blobs in the params. */
    public function attach(Payload $message): void
    {
        $this->invalid ??= $message->problem;
        $this->params = \array_map($message->resolve(...), $this->params);
    }

    /** For an rpc.cancel or rpc.credit notification, the key of the job that it names. */
    public function target(): ?string
    {
        $control = $this->method === 'rpc.cancel' || $this->method === 'rpc.credit';
        $id = $this->params['id'] ?? null;
        return $this->key === null && $control && (\is_int($id) || \is_string($id))
            ? Json::text($id)
            : null;
    }

    private function __construct(mixed $message, mixed $exact)
    {
        $problem = $message instanceof \stdClass ? $this->read((array) $message, (array) $exact) : 'not an object';
        if ($problem !== null) {
            $this->invalid = new Failure(Protocol::INVALID_REQUEST, "invalid request: $problem");
            $this->key ??= 'null';
        }
    }

    /**
     * Returns what makes the request invalid, if anything.
     *
     * @param array<array-key, mixed> $members
     * @param array<array-key, mixed> $exact
     */
    private function read(array $members, array $exact): ?string
    {
        $id = $members['id'] ?? null;
        $exactId = $exact['id'] ?? null;
        if (\is_float($id) && \is_string($exactId)) {
            $this->id = $this->key = $exactId;
        } elseif ($id === null || \is_int($id) || \is_string($id) || (\is_float($id) && \is_finite($id))) {
            $this->id = $id;
            $this->key = \array_key_exists('id', $members) ? Json::text($id) : null;
        } else {
            return 'id must be a string, a number or null';
        }
        $method = $members['method'] ?? null;
        $params = $members['params'] ?? [];
        if (($members['jsonrpc'] ?? null) !== '2.0') {
            return 'jsonrpc must be "2.0"';
        }
        if (!\is_string($method)) {
            return 'method must be a string';
        }
        if (!\is_array($params) && !\is_object($params)) {
            return 'params must be an array or an object';
        }
        $this->method = $method;
        $this->named = \is_object($params);
        $this->params = (array) $params;
        $this->meta = (array) ($members['meta'] ?? []);
        foreach ((array) ($exact['params'] ?? []) as $name => $value) {
            $loss = Json::memberLoss($name, $this->params[$name] ?? null, $value);
            if ($loss !== null) {
                $this->lossy[$name] = $loss;
            }
            if (\is_string($value) && \is_float($this->params[$name] ?? null)) {
                $this->huge[$name] = $value;
            }
        }
        return null;
    }
}
