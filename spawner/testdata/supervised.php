<?php

// An SDK worker for the tests of memory limits and of orphans.

declare(strict_types=1);

require __DIR__ . '/../../sdk/php/autoload.php';

ini_set('memory_limit', '-1');
$kept = new ArrayObject();

$worker = new Wproto\Worker();
$worker->handle('pid', fn (): int => getmypid());
$worker->handle('grow', function (int $bytes, int $seconds = 0) use ($kept): int {
    $kept[] = str_repeat('x', $bytes);
    sleep($seconds);
    return getmypid();
});
$worker->run();
