<?php

declare(strict_types=1);

while ($count = (int) fgets(STDIN)) {
    for ($i = 0; $i < $count; $i++) {
        fwrite(STDOUT, json_encode(['id' => $i, 'total' => 3 * $i]) . "\n");
    }
}
