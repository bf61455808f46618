<?php

// Lock-step for frames of any size. The argument says what each job is.

declare(strict_types=1);

require __DIR__ . '/total.php';

stream_set_chunk_size(STDIN, 1 << 16);
while ($head = fread(STDIN, 4)) {
    $params = json_decode(stream_get_contents(STDIN, unpack('N', $head)[1]), true);
    try {
        $result = match ($argv[1]) {
            'mirror' => $params,
            'uneven' => uneven(...$params),
            'fail' => throw new RuntimeException("no order {$params['id']}"),
        };
    } catch (RuntimeException $e) {
        $result = ['message' => $e->getMessage(), 'type' => $e::class, 'trace' => $e->getTraceAsString()];
    }
    $body = json_encode($result, JSON_UNESCAPED_UNICODE);
    fwrite(STDOUT, pack('N', strlen($body)) . $body);
}
