<?php

// The PHP worker of the chaos test. worker/main.go describes its methods. With the argument "isolate", each
// job runs in a fork.

declare(strict_types=1);

use Wproto\Exception\CancelledException;
use Wproto\Job;
use Wproto\Worker;

require __DIR__ . '/../../../sdk/php/autoload.php';

$ledger = fopen('ledger', 'a');
$pid = getmypid();
$worker = new Worker(isolate: in_array('isolate', $argv, true));
$worker->handle('ping', fn (): bool => true);
$worker->handle('run', function (Job $job, int $id, string $act, int $ms) use ($ledger, $pid): array {
    fwrite($ledger, "$id $pid " . getmypid() . "\n");
    if ($act === 'fail') {
        throw new RuntimeException("job $id failed");
    } elseif ($act === 'exit') {
        exit(3);
    } elseif ($act === 'flood') {
        $noise = str_repeat('{"jsonrpc":"2.0","id":' . $job->id . ',"result":[-1,-1]}' . "\n", 2000);
        $noise .= str_repeat('x', 200_000);
        echo $noise;
        fwrite(STDERR, $noise);
    }
    while ($act === 'hang') {
        try {
            sleep(600);
        } catch (CancelledException) {
            continue;
        }
    }
    if ($ms > 0) {
        $job->sleep($ms / 1000);
    }
    return [$id, $pid, getmypid()];
});
$worker->run();
