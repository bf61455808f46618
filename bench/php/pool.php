<?php

// Reads a list of jobs. Then for each line, a number of seconds, it runs them that long and prints how many results or
// items it has checked.

declare(strict_types=1);

require __DIR__ . '/../../sdk/php/autoload.php';

['Worker' => $worker, 'Method' => $method, 'Params' => $params, 'Results' => $want] = json_decode(fgets(STDIN), true);
Wproto\Pool::setBinary($argv[1]);
$pool = new Wproto\Pool($worker, 2);
$ways = [
    'map' => fn (Generator $inputs) => $pool->map($method, $inputs),
    'call' => function (Generator $inputs) use ($pool, $method): Generator {
        foreach ($inputs as $input) {
            yield $pool->call($method, $input);
        }
    },
    'stream' => function (Generator $inputs) use ($pool, $method): Generator {
        foreach ($inputs as $input) {
            yield from $pool->stream($method, $input);
        }
    },
];
while (($seconds = fgets(STDIN)) !== false) {
    $inputs = (static function (float $end) use ($params): Generator {
        for ($i = 0; $i === 0 || hrtime(true) < $end; $i++) {
            yield $params[$i % count($params)];
        }
    })(hrtime(true) + (float) $seconds * 1e9);
    $count = 0;
    foreach ($ways[$argv[2]]($inputs) as $got) {
        if ($got !== $want[$count++ % count($want)]) {
            exit('wrong result: ' . substr(json_encode($got), 0, 200) . "\n");
        }
    }
    echo "$count\n";
}
$pool->close();
