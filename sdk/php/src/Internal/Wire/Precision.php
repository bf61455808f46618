<?php

declare(strict_types=1);

namespace Wproto\Internal\Wire;

/** PHP rounds the floats in serialize() and json_encode() to serialize_precision, which belongs to the script. */
final class Precision
{
    /**
     * Calls $encode with no rounding, and then gives the script its setting back.
     *
     * @template T
     * @param \Closure(): T $encode
     * @return T
     */
    public static function exact(\Closure $encode): mixed
    {
        $own = (string) \ini_get('serialize_precision');
        if ((int) $own === -1 || (int) $own >= 17) {
            return $encode();
        }
        if (!\function_exists('ini_set') || \ini_set('serialize_precision', '-1') === false) {
            throw new \RuntimeException("serialize_precision is fixed at $own, which would round floats: set it to -1");
        }
        try {
            return $encode();
        } finally {
            \ini_set('serialize_precision', $own);
        }
    }
}
