<?php

declare(strict_types=1);

require __DIR__ . '/../../sdk/php/autoload.php';

$worker = new Wproto\Worker(concurrency: 1000);
$worker->handle('sleep', function (Wproto\Job $job): array {
    $start = microtime(true);
    $job->sleep(1);
    return ['pid' => getmypid(), 'start' => $start, 'end' => microtime(true)];
});
$worker->run();
