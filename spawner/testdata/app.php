<?php

// An SDK worker with the handlers that only PHP needs.

declare(strict_types=1);

require __DIR__ . '/../../sdk/php/autoload.php';

pcntl_async_signals(true);
pcntl_signal(SIGUSR1, fn () => fwrite(STDERR, "handled\n"), false);

$worker = new Wproto\Worker();
$worker->handle('pid', fn (): int => getmypid());
$worker->handle('empty', fn (): array => []);
$worker->handle('place', fn (string ...$names): array => [getcwd(), ...array_map(getenv(...), $names)]);
$worker->handle('argv', fn (): array => array_slice($argv, 1));
$worker->handle('hog', function (): never {
    for ($kept = [];;) {
        $kept[] = str_repeat('x', 1 << 16);
    }
});
$worker->handle('stubborn', function (string $fifo): never {
    pcntl_signal(SIGTERM, SIG_IGN);
    file_put_contents($fifo, "begun\n");
    while (true) {
        sleep(600);
    }
});
$worker->handle('lament', function (Wproto\Job $job): void {
    echo "first\n";
    try {
        $job->sleep(600);
    } finally {
        echo "last words\n";
        $job->log('warn', 'last record');
    }
});
$worker->run();
