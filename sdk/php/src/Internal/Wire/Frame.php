<?php

declare(strict_types=1);

namespace Wproto\Internal\Wire;

/** Makes the line of a message. The blobs of a Payload follow that line, in their order. */
final class Frame
{
    /**
     * Puts a value between two pieces of text, and closes the message.
     *
     * @param int $used how much of the line limit is taken already
     * @throws Failure if it is over a limit
     */
    public static function line(
        string $head,
        string|Payload $value,
        string $tail,
        Limits $limits,
        int $used = 0,
    ): string {
        $bytes = 0;
        if ($value instanceof Payload) {
            $list = [];
            foreach ($value->blobs as $ref => $blob) {
                $list[] = "{\"ref\":\"$ref\",\"size\":" . \strlen($blob) . '}';
                $bytes += \strlen($blob);
            }
            $tail .= $list ? ',"blobs":[' . \implode(',', $list) . ']' : '';
            $value = $value->json;
        }
        $line = "$head$value$tail}\n";
        $length = \strlen($line) - 1 + $used;
        if ($length > $limits->line || $bytes > $limits->blob) {
            throw $limits->refusal($length);
        }
        return $line;
    }
}
