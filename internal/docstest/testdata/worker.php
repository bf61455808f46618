<?php

// The worker for examples that do not show their own.
require 'sdk/php/autoload.php';

$worker = new Wproto\Worker();
$worker->handle('add', fn (int $a, int $b): int => $a + $b);
$worker->handle('count', fn (int $to): Generator => yield from range(0, $to - 1));
$worker->handle('reverse', fn (string $data): Wproto\Blob => new Wproto\Blob(strrev($data)));
$worker->run();
