<?php

// A worker that misbehaves to order. Its argument is the result or error member of its handshake reply.
// A job's params are text to write, in which ID stands for the job's id, and its method says what follows.

declare(strict_types=1);

$tickets = str_contains($argv[1], '"tickets"') ? fopen('php://fd/3', 'r') : null;
if ($tickets) {
    stream_set_read_buffer($tickets, 0);
}
fgets(STDIN);
echo '{"jsonrpc":"2.0","id":1,', $argv[1], "}\n";

while ($line = fgets(STDIN)) {
    $job = json_decode($line);
    if ($job->method === 'poison') {
        fwrite(STDERR, "poisoned\n");
        exit(9);
    }
    if ($job->method === 'ponder') { // a request that is slow, or dear, to decode
        $held = str_repeat('x', $job->params[2]);
        usleep($job->params[1] * 1000);
    }
    if ($tickets && fread($tickets, 8) !== pack('J', $job->id)) {
        exit(76);
    }
    echo str_replace('ID', (string) $job->id, $job->params[0] ?? '');
    switch ($job->method) {
        case 'exit':
            fwrite(STDERR, 'last words');
            exit(0);
        case 'die':
            exec('kill -KILL ' . getmypid());
            break;
        case 'flood':
            while (true) {
                echo str_repeat('x', 65536);
            }
            // no break
        case 'repeat':
            for ($n = 1;; $n++) {
                echo str_replace('COUNT', (string) $n, str_replace('ID', (string) $job->id, $job->params[1]));
            }
            // no break
        case 'hang':
            sleep(600);
    }
}
