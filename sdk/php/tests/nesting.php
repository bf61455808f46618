<?php

// A worker whose method "all" starts nested jobs in each way.

declare(strict_types=1);

use Wproto\Job;

require __DIR__ . '/../autoload.php';

$worker = new Wproto\Worker(isolate: $argv[1] === 'isolate', concurrency: $argv[1] === 'fibers' ? 4 : 1);
$worker->handle('double', fn (int $n) => 2 * $n);
$worker->handle('rows', function () {
    for ($n = 0; $n < 3000; $n++) {
        yield [$n, str_repeat('x', 1000)];
    }
});
$worker->handle('all', function (Job $job) {
    $command = $job->run(['echo', 'a;b']);
    $command->result();
    return [
        $job->call('double', [3]),
        array_sum(iterator_to_array($job->map('double', range(1, 300)))),
        array_column(iterator_to_array($job->stream('rows'), false), 0),
        $command->stdout(),
    ];
});
$worker->run();
