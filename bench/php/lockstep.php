<?php

declare(strict_types=1);

require __DIR__ . '/total.php';

$job = computing((int) ($argv[1] ?? 0));

// The host writes a small frame whole, so PHP's buffer serves both reads from one system call.
while ($head = fread(STDIN, 4)) {
    $order = json_decode(fread(STDIN, unpack('N', $head)[1]), true);
    $body = json_encode($job($order['id'], $order['address'], $order['items']));
    fwrite(STDOUT, pack('N', strlen($body)) . $body);
}
