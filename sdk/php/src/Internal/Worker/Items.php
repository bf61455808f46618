<?php

declare(strict_types=1);

namespace Wproto\Internal\Worker;

use Wproto\Internal\Wire\Failure;
use Wproto\Internal\Wire\Json;
use Wproto\Internal\Wire\Limits;
use Wproto\Internal\Wire\Payload;
use Wproto\Internal\Wire\Protocol;

/** Runs a handler's generator. */
final class Items
{
    /** How long a job gives items between checks. */
    private const SLICE_NANOS = 1_000_000;

    /**
     * Gives each item to $take. What that or $check throws is thrown into the generator first, so that its finally
     * blocks run.
     *
     * @param \Closure(): void $check runs before the first item, and then now and again
     * @param \Closure(mixed): void $take
     */
    public static function each(\Generator $items, \Closure $check, \Closure $take): void
    {
        $due = 0;
        foreach ($items as $item) {
            Forks::endChild();
            try {
                if (\hrtime(true) >= $due) {
                    $check();
                    $due = \hrtime(true) + self::SLICE_NANOS;
                }
                $take($item);
            } catch (\Throwable $error) {
                $items->throw($error);
                throw $error;
            }
        }
    }

    /**
     * Returns the list of all the items, for a caller that wants no stream.
     *
     * @param \Closure(): void $check as for each()
     */
    public static function collect(\Generator $items, Limits $limits, \Closure $check): Payload
    {
        $json = '';
        $blobs = [];
        $bytes = 0;
        $room = FatalGuard::affordableBlob();
        $count = 0;
        $take = static function (mixed $item) use (&$json, &$blobs, &$bytes, &$count, $limits, $room): void {
            $value = Json::value($item, $limits, "result[$count]", within: 1);
            $count++;
            if ($value instanceof Payload) {
                $blobs += $value->blobs;
                $bytes += Limits::size($value->blobs);
                $value = $value->json;
            }
            $json .= ($json === '' ? '' : ',') . $value;
            if (\strlen($json) > $limits->line || $bytes > $limits->blob) {
                throw $limits->refusal(\strlen($json));
            }
            if (\strlen($json) + $bytes + 128 * \count($blobs) > $room) {
                $message = "the result is over the limit of $room bytes that memory_limit allows; stream its items";
                throw new Failure(Protocol::RESULT_TOO_LARGE, $message);
            }
        };
        self::each($items, $check, $take);
        return new Payload("[$json]", $blobs);
    }
}
