<?php

declare(strict_types=1);

require __DIR__ . '/../../sdk/php/autoload.php';

$worker = new Wproto\Worker();
$worker->handle('spin', function (float $ms): array {
    $start = microtime(true);
    do {
        $end = microtime(true);
    } while ($end < $start + $ms / 1000);
    return ['pid' => getmypid(), 'start' => $start, 'end' => $end];
});
$worker->handle('sleep', fn (Wproto\Job $job, int $seconds) => $job->sleep($seconds));
$worker->run();
