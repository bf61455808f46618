<?php

// The PHP test worker: the methods that the conformance suite and the host's tests call.

declare(strict_types=1);

use Wproto\Exception\CancelledException;
use Wproto\Exception\JobException;
use Wproto\Job;
use Wproto\Worker;

require __DIR__ . '/../../../sdk/php/autoload.php';

$state = (object) ['args' => null, 'spoiled' => false];
$worker = new Worker(isolate: ($argv[1] ?? '') === 'isolate');

$worker->onStart(function (mixed $args) use ($state): void {
    $state->args = $args;
    if (isset($args->fail)) {
        throw new RuntimeException($args->fail);
    }
});
$worker->onShutdown(function () use ($state): void {
    if (isset($state->args->shutdown_file)) {
        file_put_contents($state->args->shutdown_file, "shutdown\n", FILE_APPEND);
    }
});
$worker->afterJob(function () use ($state): void {
    if ($state->spoiled) {
        throw new RuntimeException('the state is spoiled');
    }
});

$worker->handle('echo', fn (mixed $value): mixed => $value);
$worker->handle(
    'subtract',
    /** Takes one number from another. */
    fn (int $minuend, int $subtrahend): int => $minuend - $subtrahend,
);
$worker->handle('fail', function (string $message, int $code = 0, bool $permanent = false): never {
    throw new JobException($message, $code, permanent: $permanent, previous: new RuntimeException('root cause'));
});
$worker->handle('unencodable', fn (string $kind): float|string => match ($kind) {
    'nan' => NAN,
    'utf8' => "\xff",
    'error' => throw new RuntimeException("bad byte \xff"),
});
$worker->handle('repeat', fn (string $text, int $count): string => str_repeat($text, $count));
$worker->handle('nest', function (int $depth): array {
    for ($value = []; $depth > 1; $depth--) {
        $value = [$value];
    }
    return $value;
});
$worker->handle('print', function (string $stdout = '', string $stderr = '', int $count = 1): string {
    for (; $count > 0; $count--) {
        echo $stdout;
        fwrite(STDERR, $stderr);
    }
    return 'printed';
});
$worker->handle('sleep', fn (Job $job, int $ms) => $job->sleep($ms / 1000));
$worker->handle('block', function (int $ms): void {
    $end = hrtime(true) + $ms * 1_000_000;
    $wait = function () use ($end): void {
        while (($left = $end - hrtime(true)) > 0) {
            usleep(intdiv($left, 1000));
        }
    };
    try {
        $wait();
    } catch (CancelledException) {
        $wait();
    }
});
$worker->handle('exit', fn (int $code) => exit($code));
$worker->handle('pid', fn (): int => getmypid());
$worker->handle('args', fn (): mixed => $state->args);
$worker->handle('context', fn (Job $job): array => [
    'timeout' => $job->timeLeft() === null ? null : (int) ceil($job->timeLeft() * 1000),
    'attempt' => $job->attempt,
    'name' => $job->name,
    'tag' => $job->tag,
    'traceparent' => $job->traceparent,
]);
$worker->handle('record', function (Job $job, string $path, string $line, int $ms = 0): string {
    file_put_contents($path, "$line\n", FILE_APPEND);
    if ($ms > 0) {
        $job->sleep($ms / 1000);
    }
    return $line;
});
$worker->handle('spoil', function () use ($state): string {
    $state->spoiled = true;
    return 'spoiled';
});

$worker->run();
