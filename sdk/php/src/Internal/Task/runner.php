<?php

declare(strict_types=1);

require __DIR__ . '/../../../autoload.php';

Wproto\Internal\Task\TaskWorker::serve();
