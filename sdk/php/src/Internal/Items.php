<?php

declare(strict_types=1);

namespace Wproto\Internal;

/** Runs a handler's generator. */
final class Items
{
    /**
     * Gives each item to $take. What that throws is thrown into the generator first, so that its finally blocks run.
     *
     * @param \Closure(mixed): void $take
     */
    public static function each(\Generator $items, \Closure $take): void
    {
        foreach ($items as $item) {
            try {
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
     * @param \Closure(): void $check runs before each item is added, and throws to stop
     */
    public static function collect(\Generator $items, Limits $limits, \Closure $check): Payload
    {
        $json = '';
        $blobs = [];
        $bytes = 0;
        $room = FatalGuard::affordableBlob();
        self::each($items, static function (mixed $item) use (&$json, &$blobs, &$bytes, $limits, $room, $check): void {
            $check();
            $value = Json::value([$item], $limits);
            if ($value instanceof Payload) {
                $blobs += $value->blobs;
                $bytes += Limits::size($value->blobs);
                $value = $value->json;
            }
            $json .= ($json === '' ? '' : ',') . \substr($value, 1, -1);
            $failure = $limits->refuse(\strlen($json), $bytes);
            if ($failure !== null || \strlen($json) + $bytes + 128 * \count($blobs) > $room) {
                $message = "the result is over the limit of $room bytes that memory_limit allows; stream its items";
                throw $failure ?? new Failure(Protocol::RESULT_TOO_LARGE, $message);
            }
        });
        return new Payload("[$json]", $blobs);
    }
}
