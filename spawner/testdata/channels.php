<?php

// An SDK worker whose job prints, waits, and is killed.

declare(strict_types=1);

require __DIR__ . '/../../sdk/php/autoload.php';

$worker = new Wproto\Worker();
$worker->handle('perish', function (int $ms): void {
    echo "out\xff";
    fwrite(STDERR, "err\x00");
    usleep($ms * 1000);
    exec('kill -KILL ' . getmypid());
});
$worker->run();
