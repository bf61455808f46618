<?php

declare(strict_types=1);

require __DIR__ . '/../../sdk/php/autoload.php';

$worker = new Wproto\Worker();
$worker->handle('mirror', fn (Wproto\Blob $data): Wproto\Blob => $data);
$worker->handle('receipts', function (int $count): Generator {
    for ($i = 0; $i < $count; $i++) {
        yield ['id' => $i, 'total' => 3 * $i];
    }
});
$worker->handle('endless', function (): Generator {
    yield getmypid();
    for ($i = 1; $i < PHP_INT_MAX; $i++) {
        yield $i;
    }
});
$worker->run();
