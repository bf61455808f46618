<?php

declare(strict_types=1);

// Unbuffered, a body is read straight into its string, and not 8 KiB at a time.
stream_set_read_buffer(STDIN, 0);
while ($head = fread(STDIN, 4)) {
    $body = stream_get_contents(STDIN, unpack('N', $head)[1]);
    fwrite(STDOUT, $head);
    fwrite(STDOUT, $body);
}
