<?php

declare(strict_types=1);

require __DIR__ . '/total.php';

$order = json_decode(file_get_contents('php://input'), true);
echo json_encode(total($order['id'], $order['address'], $order['items']));
