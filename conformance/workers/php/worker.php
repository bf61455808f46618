<?php

// The PHP test worker: the methods that the conformance suite and the host's tests call.

declare(strict_types=1);

use Wproto\Blob;
use Wproto\Exception\CancelledException;
use Wproto\Exception\JobException;
use Wproto\Handle;
use Wproto\Job;
use Wproto\Worker;

require __DIR__ . '/../../../sdk/php/autoload.php';

$state = (object) ['args' => null, 'spoiled' => false];
$mode = $argv[1] ?? '';
$worker = new Worker(isolate: $mode === 'isolate', concurrency: $mode === 'fibers' ? 8 : max(1, (int) $mode));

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
$worker->handle('unencodable', fn (string $kind): float|string|array => match ($kind) {
    'nan' => NAN,
    'infinity' => INF,
    'buried' => ['rows' => [['price' => NAN]]],
    'utf8' => "\xff",
    'error' => throw new RuntimeException("bad byte \xff"),
    default => throw new JobException("unknown kind $kind", JobException::INVALID_PARAMS),
});
$worker->handle('repeat', fn (string $text, int $count): string => str_repeat($text, $count));
$nest = function (int $depth): array {
    for ($value = []; $depth > 1; $depth--) {
        $value = [$value];
    }
    return $value;
};
$worker->handle('nest', $nest);
$worker->handle('nest_item', fn (int $depth): Generator => yield $nest($depth));
$worker->handle('nest_log', function (Job $job, int $depth) use ($nest): void {
    $job->log('error', 'nested', ['value' => $depth === 0 ? NAN : $nest($depth)]);
});
$worker->handle('nest_error', function (int $depth) use ($nest): never {
    throw new JobException('nested', details: $depth === 0 ? NAN : $nest($depth));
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

if (function_exists('pcntl_fork')) {
    $worker->handle('fork', function (): string {
        foreach ([true, false] as $throws) {
            $child = pcntl_fork();
            if ($child === 0) {
                return $throws ? throw new RuntimeException('thrown in the child') : 'child';
            }
            pcntl_waitpid($child, $status);
        }
        return 'parent';
    });
}
// PHP has no other way to keep a descriptor from a child.
if (extension_loaded('ffi') && ini_get('ffi.enable')) {
    $worker->handle('inherited', function (): array {
        exec('for n in 3 4 5 6; do [ /dev/fd/$n -ef /proc/$PPID/fd/$n ] && echo $n; done', $numbers);
        return array_map(intval(...), $numbers);
    });
}
$worker->handle('quit', function () use ($state): never {
    // As it exits PHP waits for this child, which ends only after PHP.
    $state->child = popen('while kill -0 $PPID 2>/dev/null; do sleep 0.1; done', 'r');
    exit(3);
});
$worker->handle('chdir', function (string $path): void {
    chdir($path);
});
$worker->handle('cwd', fn (): string => getcwd());
$worker->handle('close_streams', function (): void {
    fclose(STDOUT);
    fclose(STDERR);
});
$worker->handle('leave', function (Job $job, int $ms): void {
    $job->loop()->defer(function () use ($job, $ms): void {
        $job->loop()->sleep($ms / 1000);
        throw new RuntimeException('left behind');
    });
});
$worker->handle('reuse', function &(int $count): Generator {
    for ($i = 0; $i < $count; $i++) {
        $buffer = new Blob(str_repeat(chr($i % 256), 3));
        yield $buffer;
    }
});

$worker->handle('count', function (int $to, bool $fail = false, int $pad = 0): Generator {
    for ($i = 0; $to < 0 || $i < $to; $i++) {
        yield $pad > 0 ? str_repeat('x', $pad) : $i;
    }
    if ($fail) {
        throw new RuntimeException('failed after the last item');
    }
});
$worker->handle('items', function (mixed $values): Generator {
    foreach ($values as $value) {
        yield match ($value) {
            'nan' => NAN,
            'blob' => new Blob("\x00\xff"),
            default => $value,
        };
    }
});
$worker->handle('progress', function (Job $job, int $steps): void {
    for ($step = 1; $step <= $steps; $step++) {
        $job->progress($step, $steps, "step $step");
    }
});
$worker->handle('log', function (Job $job, string $level, string $message, mixed $fields = [], int $count = 1): void {
    for (; $count > 0; $count--) {
        $job->log($level, $message, (array) $fields);
    }
});
$worker->handle('reverse', fn (Blob $data): Blob => new Blob(strrev($data->bytes)));
$worker->handle('mirror', fn (Blob $data): Blob => $data);
$worker->handle('blobs', function (array $parts): array {
    $parts = array_map(fn (Blob|string $part) => is_string($part) ? new Blob(base64_decode($part)) : $part, $parts);
    return ['sizes' => array_map(fn (Blob $part): int => strlen($part->bytes), $parts), 'parts' => $parts];
});
$worker->handle('bytes', fn (int $size): Blob => new Blob(str_pad('', $size, pack('C*', ...range(0, 250)))));
$worker->handle('write', function (Blob $stdout = new Blob(''), Blob $stderr = new Blob('')): void {
    echo $stdout->bytes;
    fwrite(STDERR, $stderr->bytes);
});
$worker->handle('delegate', function (
    Job $job,
    string $method,
    mixed $params = [],
    string $pool = '',
    int $copies = 1,
): mixed {
    $options = $pool === '' ? [] : ['pool' => $pool];
    $handles = array_map(fn () => $job->submit($method, (array) $params, ...$options), array_fill(0, $copies, null));
    return array_reduce($handles, fn (mixed $last, Handle $handle): mixed => $handle->result());
});

$worker->run();
