<?php

declare(strict_types=1);

require __DIR__ . '/../autoload.php';
require __DIR__ . '/Process.php';
require __DIR__ . '/Size.php';
require __DIR__ . '/ThreadCase.php';

// "make build" makes it.
putenv('WPROTO_BIN=' . (getenv('WPROTO_BIN') ?: dirname(__DIR__, 3) . '/bin/wproto'));
