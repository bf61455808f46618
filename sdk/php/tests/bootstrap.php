<?php

declare(strict_types=1);

require __DIR__ . '/../autoload.php';
require __DIR__ . '/Process.php';
require __DIR__ . '/Size.php';
