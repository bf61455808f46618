<?php

declare(strict_types=1);

require 'Symfony/Component/Process/autoload.php';

// Runs a process for each frame, and waits for it by the library's own blocking call.
while ($head = fread(STDIN, 4)) {
    $order = fread(STDIN, unpack('N', $head)[1]);
    $process = new Symfony\Component\Process\Process([PHP_BINARY, __DIR__ . '/once.php', $order]);
    $body = $process->mustRun()->getOutput();
    fwrite(STDOUT, pack('N', strlen($body)) . $body);
}
