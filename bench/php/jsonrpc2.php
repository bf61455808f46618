<?php

declare(strict_types=1);

require __DIR__ . '/total.php';

while ($line = fgets(STDIN)) {
    ['id' => $id, 'params' => $order] = json_decode($line, true);
    $result = total($order['id'], $order['address'], $order['items']);
    fwrite(STDOUT, json_encode(['jsonrpc' => '2.0', 'id' => $id, 'result' => $result]) . "\n");
}
