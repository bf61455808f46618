<?php

// Lock-step for a job that has the host run another: its first frame is that request, and its second the result.

declare(strict_types=1);

while ($head = fread(STDIN, 4)) {
    $body = json_encode(json_decode(fread(STDIN, unpack('N', $head)[1]), true));
    fwrite(STDOUT, pack('N', strlen($body)) . $body);
}
