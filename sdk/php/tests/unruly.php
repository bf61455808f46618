<?php

declare(strict_types=1);

namespace Wproto\Tests;

// A worker whose application does what real ones do to a process.

use Wproto\Job;
use Wproto\Worker;

require __DIR__ . '/../autoload.php';

echo "\u{FEFF}banner";
set_error_handler(fn ($level, $message) => throw new \ErrorException($message));
if (function_exists('pcntl_signal')) {
    pcntl_signal(SIGUSR1, fn () => fwrite(STDERR, 'usr1'), false);
}

$recurse = function ($n) use (&$recurse) {
    return $recurse($n + 1) + 1;
};
(new Worker(isolate: isset($argv[1])))
    ->onStart(fn (?array $args) => isset($args['fatal']) ? str_repeat('x', 1 << 30) : null)
    ->onShutdown(fn () => throw new \RuntimeException('cannot flush'))
    ->handle('arrays', fn (array $value) => $value)
    ->handle('direct', function () {
        fwrite(STDOUT, 'one');
        file_put_contents('php://stdout', 'two');
        proc_close(proc_open(['printf', 'three'], [], $pipes));
        return 'done';
    })
    ->handle('stdin', fn () => stream_get_contents(STDIN))
    ->handle('close', function () {
        while (ob_get_level() > 0) {
            ob_end_clean();
        }
        ob_start();
        echo 'left open';
    })
    ->handle('say', fn (string $text) => print $text)
    ->handle('hog', function (string $how) use ($recurse) {
        register_shutdown_function(fn () => fwrite(STDERR, 'application shut down'));
        for ($list = null; $how === 'objects';) {
            $list[] = (object) ['text' => str_repeat('x', 100)];
        }
        $recurse(0);
    })
    ->handle('stall', function () {
        fwrite(STDERR, 'stalled');
        while (true) {
            usleep(1000);
        }
    })
    ->handle('spin', function () {
        fwrite(STDERR, 'stalled');
        for ($turns = 0; true; $turns++) {
            continue;
        }
    })
    ->handle('doze', fn () => fwrite(STDERR, 'stalled') + sleep(60))
    ->handle('title', fn () => cli_get_process_title())
    ->handle('poll', function (Job $job) {
        fwrite(STDERR, 'polling');
        while (!$job->isCancelled()) {
            usleep(1000);
        }
        return 'noticed';
    })
    ->run();
