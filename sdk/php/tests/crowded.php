<?php

// A worker whose application has over 1,024 files open before it starts.

declare(strict_types=1);

require __DIR__ . '/../autoload.php';

posix_setrlimit(POSIX_RLIMIT_NOFILE, 2048, 2048);
$files = array_map(fn () => fopen('/dev/null', 'r'), range(1, 1100));

(new Wproto\Worker(isolate: $argv[1] === 'isolate', concurrency: $argv[1] === 'fibers' ? 2 : 1))
    ->handle('echo', fn (string $text) => $text)
    ->handle('sleep', function (Wproto\Job $job) {
        fwrite(STDERR, 'sleeping');
        $job->sleep(60);
    })
    ->handle('watch', function (Wproto\Job $job) {
        $pair = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);
        $job->loop()->await(fn () => $job->loop()->readable($pair[0]));
    })
    ->run();
