<?php

// Lock-step for a job that has the host run others: one for an order, or one for each in a list.

declare(strict_types=1);

function send(mixed $value): void
{
    $body = json_encode($value);
    fwrite(STDOUT, pack('N', strlen($body)) . $body);
}

function receive(): mixed
{
    $head = fread(STDIN, 4);
    return $head ? json_decode(stream_get_contents(STDIN, unpack('N', $head)[1]), true) : null;
}

function child(array $order): array
{
    send($order);
    return receive();
}

while ($params = receive()) {
    send(isset($params[0]) ? array_map(child(...), $params[0]) : child($params));
}
