<?php

declare(strict_types=1);

namespace Wproto\Internal\Wire;

use Wproto\Blob;

/** JSON text, with the blobs that it refers to. */
final class Payload
{
    /**
     * @param array<array-key, string> $blobs by ref
     * @param Failure|null $problem why the blobs could not be read
     */
    public function __construct(
        public readonly string $json,
        public readonly array $blobs,
        public readonly ?Failure $problem = null,
    ) {
    }

    /** Puts a Blob in the place of each ref in a decoded value. */
    public function resolve(mixed $value): mixed
    {
        if (\is_string($value)) {
            return isset($this->blobs[$value]) ? new Blob($this->blobs[$value]) : $value;
        }
        if ($value instanceof \stdClass) {
            return (object) \array_map($this->resolve(...), (array) $value);
        }
        return \is_array($value) ? \array_map($this->resolve(...), $value) : $value;
    }

    /** The JSON, with each blob as base64 in place of its reference. */
    public function inline(): string
    {
        /** @var array<string, string> $texts */
        $texts = \array_map(\base64_encode(...), $this->blobs);
        return \strtr($this->json, $texts);
    }
}
