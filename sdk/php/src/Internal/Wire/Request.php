<?php

declare(strict_types=1);

namespace Wproto\Internal\Wire;

/**
 * A request, decoded. Only the Parser writes to it. Its fields are not readonly, and their defaults are those of the
 * usual job, since a constructor would add 4% to the cost of a small one.
 */
final class Request
{
    /** The id as JSON text, or null for a notification. */
    public ?string $key = null;
    public int|float|string|null $id = null;
    public string $method = '';
    /** @var array<array-key, mixed> */
    public array $params = [];
    public bool $named = true;
    /** Whether objects within the params are stdClass objects even if the handler wants arrays. */
    public bool $shaped = false;
    /** @var array<array-key, mixed> */
    public array $meta = [];
    /** Whether it is a valid job whose id is a positive integer, and so the number of its ticket. */
    public bool $ticketed = true;
    public ?Batch $batch = null;
    /** Why it cannot be served. */
    public ?Failure $invalid = null;
    /** @var array<array-key, Loss> by key in params */
    public array $losses = [];

    /** Whether the host wants to be told of the job's start. */
    public function isWatched(): bool
    {
        return $this->key !== null && ($this->meta['watch'] ?? null) === true;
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
}
