<?php

declare(strict_types=1);

require __DIR__ . '/total.php';

// One job: the order is the argument, and the receipt is one line of output.
echo json_encode(total(...json_decode($argv[1], true))) . "\n";
