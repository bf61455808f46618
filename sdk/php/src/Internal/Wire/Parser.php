<?php

declare(strict_types=1);

namespace Wproto\Internal\Wire;

/** Turns lines into requests. */
final class Parser
{
    /** The start of a job as our host writes it: its id, its method, and the opening of what follows. */
    private const HEAD = '/^\{"jsonrpc":"2\.0","id":[1-9]\d{0,17}'
        . '(,"method":"([\w.\/:-]++)"(?|,"params":([\[{])|(\}$|,"meta":\{)))/';
    private const NUL_KEY = '/(?<!\\\\)"\\\\u0000((?:[^"\\\\]++|\\\\.)*+"\s*+:)/';

    /** @var array<array-key, bool> by method, whether its handler tells objects from arrays */
    private array $shapes = [];
    private int $pendingId = 0;
    /** What followed the id in the last head that was learnt. At first it is what no line has. */
    private string $afterId = "\n";
    /** How many bytes at the end of that head belong to the rest of the line. */
    private int $overlap = 0;
    /** Whether its handler wants objects as arrays. */
    private bool $toArrays = true;
    /** What that head says of a request. */
    private Request $model;

    public function __construct(private readonly Limits $limits)
    {
        $this->model = new Request();
    }

    /** @param array<array-key, bool> $shapes by method, whether its handler tells objects from arrays */
    public function setShapes(array $shapes): void
    {
        $this->shapes = $shapes;
    }

    /** The job whose decoding failed or ended the process, with no params. It is given out once. */
    public function takePending(): ?Request
    {
        if ($this->pendingId === 0) {
            return null;
        }
        $request = clone $this->model;
        $request->id = $this->pendingId;
        $request->key = (string) $this->pendingId;
        $this->pendingId = 0;
        return $request;
    }

    /**
     * As whole(). Where it can read the envelope off, it decodes only the params, to the shape that the handler wants.
     *
     * @return Request|non-empty-list<Request>
     * @throws Failure
     */
    public function parse(string $line): Request|array
    {
        // The id starts at this offset if the line has the usual head, which the next steps check.
        $id = (int) \substr($line, 22, 18);
        $key = (string) $id;
        $head = "{\"jsonrpc\":\"2.0\",\"id\":$key$this->afterId";
        if (!\str_starts_with($line, $head)) {
            $head = $this->learnHead($line);
        }
        if ($head === null || $id <= 0 || $line[-1] !== '}') {
            return self::whole($line, $this->limits->depth);
        }
        $request = clone $this->model;
        $request->id = $id;
        $request->key = $key;
        $this->pendingId = $id;
        $text = \substr($line, \strlen($head) - $this->overlap, -1);
        // This search is quicker than the one in cutMeta(), since it starts with a rarer byte.
        if (\str_contains($text, 'meta":{')) {
            $request->meta = self::cutMeta($text);
        }
        $params = $text === '' ? [] : \json_decode($text, $this->toArrays, $this->limits->depth + 1);
        if ($params === null || (\preg_match(Json::MAYBE_RISKY, $text) !== 0 && Json::isRisky($text))) {
            // A large job needs the room.
            unset($text, $params);
            $request = self::whole($line, $this->limits->depth);
        } else {
            $request->params = (array) $params;
        }
        $this->pendingId = 0;
        return $request;
    }

    /**
     * Decodes a line in any form that JSON-RPC allows.
     *
     * @param Payload|null $payload the message, if it has blobs
     * @return Request|non-empty-list<Request> a list for a batch
     * @throws Failure if no id can be read from the line
     */
    public static function whole(string $line, int $depth, ?Payload $payload = null): Request|array
    {
        $isBatch = ($line[\strspn($line, " \t\r")] ?? '') === '[';
        // json_decode() counts one level more than the arrays and objects.
        $levels = $depth + ($isBatch ? 3 : 2);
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
            return self::request($message, $exact, $payload, null);
        }
        $batch = new Batch(\count($message));
        $requests = [];
        foreach ($message as $index => $member) {
            $requests[] = self::request($member, \is_array($exact) ? $exact[$index] : null, $payload, $batch);
        }
        return $requests ?: throw new Failure(Protocol::INVALID_REQUEST, 'invalid request: an empty batch');
    }

    /** Returns the line's head if it is that of a job of a known method, and keeps it, since the next is often alike. */
    private function learnHead(string $line): ?string
    {
        $parts = [];
        if (!\preg_match(self::HEAD, $line, $parts) || !isset($this->shapes[$parts[2]])) {
            return null;
        }
        [$head, $this->afterId, $method, $opening] = $parts;
        $this->overlap = \strlen($opening);
        $this->toArrays = !$this->shapes[$method];
        $this->model->method = $method;
        $this->model->named = $opening === '{';
        return $head;
    }

    /**
     * Takes a last member named meta off the text. If the rest is JSON too, it was the request's and not the params'.
     *
     * @return array<array-key, mixed>
     */
    private static function cutMeta(string &$text): array
    {
        $at = \strrpos($text, ',"meta":{');
        $meta = $at === false ? null : \json_decode(\substr($text, $at + \strlen(',"meta":')), true);
        if (!\is_array($meta)) {
            return [];
        }
        $text = \substr($text, 0, (int) $at);
        return $meta;
    }

    /** @param mixed $exact null, or the message decoded to arrays with JSON_BIGINT_AS_STRING */
    private static function request(mixed $message, mixed $exact, ?Payload $payload, ?Batch $batch): Request
    {
        $request = new Request();
        $request->batch = $batch;
        $request->shaped = true;
        $problem = $message instanceof \stdClass
            ? self::read($request, (array) $message, (array) $exact)
            : 'not an object';
        if ($problem !== null) {
            $request->invalid = new Failure(Protocol::INVALID_REQUEST, "invalid request: $problem");
            // It is answered even if it has no id.
            $request->key ??= 'null';
        } elseif ($payload !== null) {
            $request->invalid = $payload->problem;
            $request->params = \array_map($payload->resolve(...), $request->params);
        }
        $isJob = $request->invalid === null && !\str_starts_with($request->method, 'rpc.');
        $request->ticketed = $isJob && \is_int($request->id) && $request->id > 0;
        return $request;
    }

    /**
     * Fills the request in, and returns what makes it invalid, if anything.
     *
     * @param array<array-key, mixed> $members
     * @param array<array-key, mixed> $exact
     */
    private static function read(Request $request, array $members, array $exact): ?string
    {
        $id = $members['id'] ?? null;
        $exactId = $exact['id'] ?? null;
        if (\is_float($id) && \is_string($exactId)) {
            $request->id = $exactId;
            $request->key = $exactId;
        } elseif ($id === null || \is_int($id) || \is_string($id) || (\is_float($id) && \is_finite($id))) {
            $request->id = $id;
            $request->key = \array_key_exists('id', $members) ? Json::text($id) : null;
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
        $request->method = $method;
        $request->named = \is_object($params);
        $request->params = (array) $params;
        $request->meta = (array) ($members['meta'] ?? []);
        $request->losses = Loss::inParams($request->params, (array) ($exact['params'] ?? []));
        return null;
    }
}
