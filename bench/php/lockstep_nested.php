<?php

// Lock-step for a job that has the host run others: one for an order, or one for each in a list.

declare(strict_types=1);

$send = static function (array $value): void {
    $body = json_encode($value);
    fwrite(STDOUT, pack('N', strlen($body)) . $body);
};
$receive = static fn (): ?array
    => ($head = fread(STDIN, 4)) ? json_decode(stream_get_contents(STDIN, unpack('N', $head)[1]), true) : null;
$child = static function (array $order) use ($send, $receive): array {
    $send($order);
    return $receive();
};
while ($params = $receive()) {
    $send(isset($params[0]) ? array_map($child, $params[0]) : $child($params));
}
