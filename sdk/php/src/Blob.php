<?php

declare(strict_types=1);

namespace Wproto;

/** Binary data in params, a result or an item. Your own json_encode() shows it as base64. */
final class Blob implements \JsonSerializable
{
    public function __construct(public readonly string $bytes)
    {
    }

    public function jsonSerialize(): string
    {
        return \base64_encode($this->bytes);
    }
}
