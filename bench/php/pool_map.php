<?php

// Reads orders with their receipts. Then for each line, a number of seconds, it maps that long and prints the count.

declare(strict_types=1);

require __DIR__ . '/../../sdk/php/autoload.php';

[$orders, $receipts] = json_decode(fgets(STDIN), true);
Wproto\Pool::setBinary($argv[1]);
$pool = new Wproto\Pool([PHP_BINARY, __DIR__ . '/wproto.php'], 2);
while (($seconds = fgets(STDIN)) !== false) {
    $inputs = (static function (float $end) use ($orders): Generator {
        for ($i = 0; $i % 64 !== 0 || hrtime(true) < $end; $i++) {
            yield $orders[$i % count($orders)];
        }
    })(hrtime(true) + (float) $seconds * 1e9);
    $jobs = 0;
    foreach ($pool->map('total', $inputs) as $receipt) {
        if ($receipt !== $receipts[$jobs++ % count($receipts)]) {
            exit('wrong result: ' . json_encode($receipt) . "\n");
        }
    }
    echo "$jobs\n";
}
$pool->close();
