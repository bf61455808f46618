<?php

// The PHP worker of the chaos test. worker/main.go describes its methods. Its argument is "plain", "fibers" or
// "isolate".

declare(strict_types=1);

use Wproto\Blob;
use Wproto\Exception\CancelledException;
use Wproto\Exception\OutcomeException;
use Wproto\Job;
use Wproto\Worker;

require __DIR__ . '/../../../sdk/php/autoload.php';

$ledger = fopen('ledger', 'a');
$pid = getmypid();
$token = random_int(0, 1 << 40);
$begin = function (Job $job, int $id) use ($ledger, $pid, $token): array {
    $process = getmypid();
    fwrite($ledger, "\n$id $job->attempt $pid $process $token ");
    return [$id, $job->attempt, $process];
};

$worker = new Worker(concurrency: $argv[1] === 'fibers' ? 4 : 1, isolate: $argv[1] === 'isolate');

$worker->handle('run', function (Job $job, int $id, string $act, int $n) use ($begin, $ledger): array {
    $at = $begin($job, $id);
    if ($job->attempt >= 3) {
        return $at;
    }
    switch ($act) {
        case 'fail':
            throw new RuntimeException("job $id failed");
        case 'exit':
            exit(3);
        case 'linger':
            usleep($n * 1000);
            fwrite($ledger, "\n$id $job->attempt 0 0 0 ");
            return $at;
        case 'flood':
            $noise = str_repeat('{"jsonrpc":"2.0","id":' . $job->id . ',"result":[-1,-1]}' . "\n", 2000);
            $noise .= str_repeat('x', 200_000);
            echo $noise;
            fwrite(STDERR, $noise);
            break;
        case 'print':
            echo str_repeat("out $id\n", $n);
            fwrite(STDERR, str_repeat("err $id\n", $n));
            return $at;
        case 'hog':
            $GLOBALS['hoard'] = str_repeat('x', 100 << 20);
            break;
    }
    while ($act === 'hang') {
        try {
            // A fiber must not block its neighbours.
            $GLOBALS['argv'][1] === 'fibers' ? $job->loop()->sleep(600) : sleep(600);
        } catch (CancelledException) {
            continue;
        }
    }
    if ($n > 0) {
        $job->sleep($n / 1000);
    }
    return $at;
});

$worker->handle('mirror', fn (Job $job, int $id, Blob $data): array => ['at' => $begin($job, $id), 'data' => $data]);

$worker->handle('stream', function (Job $job, int $id, int $count, Blob $data) use ($begin): Generator {
    $begin($job, $id);
    for ($index = 0; $index < $count; $index++) {
        yield ['id' => $id, 'index' => $index, 'data' => $data];
    }
});

$worker->handle('nest', function (Job $job, int $id, string $act, int $n, array $calls) use ($begin): array {
    $at = $begin($job, $id);
    $handles = [];
    foreach ($calls as $call) {
        $handles[] = $job->submit($call['method'], $call['params'], pool: $call['pool']);
    }
    if ($act !== '') {
        $job->sleep($n / 1000);
        return $act === 'exit' ? exit(3) : ['at' => $at];
    }
    $children = [];
    foreach ($handles as $handle) {
        try {
            $children[] = ['result' => $handle->result()];
        } catch (OutcomeException $e) {
            $children[] = ['error' => ['code' => $e->getCode(), 'message' => $e->getMessage()] + $e->data];
        }
    }
    return ['at' => $at, 'children' => $children];
});

$worker->handle('hold', function (Job $job, int $id, array $ballast) use ($begin): void {
    $begin($job, $id);
    $job->sleep(600);
});

$worker->run();
