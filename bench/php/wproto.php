<?php

declare(strict_types=1);

require __DIR__ . '/../../sdk/php/autoload.php';
require __DIR__ . '/total.php';

$worker = new Wproto\Worker();
$worker->handle('total', computing((int) ($argv[1] ?? 0)));
$worker->run();
