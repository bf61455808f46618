<?php

// A worker with fibers, whose job never gives way.

declare(strict_types=1);

require __DIR__ . '/../autoload.php';
require 'Psr/Log/autoload.php';

$worker = new Wproto\Worker(concurrency: 2);
$logger = $worker->logger();
$worker->handle('spin', function () use ($logger): void {
    $logger->info('starting');
    fwrite(STDERR, 'spinning');
    for ($turns = 0; true; $turns++) {
        continue;
    }
});
$worker->run();
