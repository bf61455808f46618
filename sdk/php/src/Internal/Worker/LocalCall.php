<?php

declare(strict_types=1);

namespace Wproto\Internal\Worker;

use Wproto\Exception\JobException;
use Wproto\Internal\Client\Client;
use Wproto\Internal\Wire\Failure;
use Wproto\Internal\Wire\Json;
use Wproto\Internal\Wire\Limits;
use Wproto\Internal\Wire\Parser;
use Wproto\Internal\Wire\Payload;
use Wproto\Internal\Wire\Record;
use Wproto\Internal\Wire\Request;
use Wproto\Internal\Wire\Select;

/** Runs a job with no host, for Worker::call(). */
final class LocalCall implements Channel
{
    private readonly Limits $limits;

    public function __construct(private readonly ?\Closure $onProgress = null, private readonly ?\Closure $onLog = null)
    {
        $this->limits = new Limits();
        $this->limits->refs = true;
    }

    public function current(): ?string
    {
        return null;
    }

    public function isCancelled(?string $key): bool
    {
        return false;
    }

    public function pause(?string $key, float $seconds): bool
    {
        Select::sleep(\min($seconds, 1.0));
        return false;
    }

    public function progress(?string $key, int|float $done, int|float|null $total, string $message): void
    {
        if ($this->onProgress !== null) {
            ($this->onProgress)($done, $total, $message);
        }
    }

    public function log(?string $key, Record $record): void
    {
        if ($this->onLog !== null) {
            ($this->onLog)($record->level, $record->message, \json_decode($record->fields(), true));
        } elseif (Record::RANKS[$record->level] >= Record::RANKS['info']) {
            $record->print();
        }
    }

    public function client(?string $key): Client
    {
        throw new \LogicException('nested jobs need a host, and Worker::call() has none: test this through a Pool');
    }

    public function items(?string $key, \Generator $items, mixed $credit): Payload
    {
        return Items::collect($items, $this->limits, static function (): void {
        });
    }

    /**
     * @param array<array-key, mixed>|object $params
     * @param array<string, mixed> $meta
     */
    public function run(Application $app, string $method, array|object $params, array $meta, mixed $args): mixed
    {
        $outer = $app->channel();
        $app->setChannel($this);
        $owner = Forks::claim();
        try {
            if (!$app->hasStarted()) {
                $depth = $this->limits->depth;
                $app->start(\json_decode(Json::inline($args, $depth, 'args'), false, $depth + 1));
            }
            return $this->job($app, $method, $params, $meta);
        } finally {
            $app->setChannel($outer);
            Forks::claim($owner);
        }
    }

    /**
     * @param array<array-key, mixed>|object $params
     * @param array<string, mixed> $meta
     */
    private function job(Application $app, string $method, array|object $params, array $meta): mixed
    {
        $whole = static fn (string|Payload $value): Payload => \is_string($value) ? new Payload($value, []) : $value;
        $depth = $this->limits->depth;
        try {
            $sent = $whole(Json::value($params, $this->limits));
            $call = Json::text(['jsonrpc' => '2.0', 'id' => 1, 'method' => $method, 'meta' => (object) $meta]);
            $request = Parser::whole(\substr($call, 0, -1) . ",\"params\":$sent->json}", $depth, $sent);
            \assert($request instanceof Request);
            $result = $whole($request->invalid === null ? $app->run($request, $this->limits) : throw $request->invalid);
            return $result->resolve(\json_decode($result->json, true, $depth + 1));
        } catch (\Throwable $error) {
            $failure = Failure::of($error);
            throw new JobException(
                $failure->getMessage(),
                $failure->errorCode,
                $failure->data['details'] ?? null,
                isset($failure->data['permanent']),
                $failure->getPrevious(),
            );
        } finally {
            $hookError = $app->hookError();
            $app->takeUnfitness();
            if ($hookError !== null) {
                throw $hookError;
            }
        }
    }
}
