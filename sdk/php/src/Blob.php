<?php

declare(strict_types=1);

namespace Wproto;

use Wproto\Internal\Json;

/** Binary data in params, a result or an item. Your own json_encode() shows it as base64. */
final class Blob implements \JsonSerializable
{
    public function __construct(public readonly string $bytes)
    {
        Json::$hasBlobs = true;
    }

    public function jsonSerialize(): string
    {
        return Json::blob($this->bytes);
    }
}
