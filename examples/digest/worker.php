<?php

declare(strict_types=1);

require __DIR__ . '/../../sdk/php/autoload.php';

$worker = new Wproto\Worker();
$worker->handle(
    'digest',
    fn (string $path): string => hash_file('sha256', $path) ?: throw new RuntimeException('cannot read the file'),
);
$worker->run();
