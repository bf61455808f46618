<?php

// Prints one figure for the fiber loop: php fibers.php sleep|next

declare(strict_types=1);

require __DIR__ . '/../../sdk/php/autoload.php';

$loop = new Wproto\Loop();
$wall = function (callable $body): int {
    $start = hrtime(true);
    $body();
    return hrtime(true) - $start;
};

if ($argv[1] === 'sleep') {
    $cpu = function (): float {
        $u = getrusage();
        return ($u['ru_utime.tv_sec'] + $u['ru_stime.tv_sec']) * 1e9
            + ($u['ru_utime.tv_usec'] + $u['ru_stime.tv_usec']) * 1e3;
    };
    $before = $cpu();
    $elapsed = $wall(function () use ($loop): void {
        for ($i = 0; $i < 1000; $i++) {
            $loop->defer(fn () => $loop->sleep(1));
        }
        $loop->run();
    });
    echo 100 * ($cpu() - $before) / $elapsed;
    exit;
}

// Both sides take 100 fibers through 2,000 steps each.
$onLoop = function () use ($loop): void {
    for ($i = 0; $i < 100; $i++) {
        $loop->defer(function () use ($loop): void {
            for ($step = 0; $step < 2000; $step++) {
                $loop->next();
            }
        });
    }
    $loop->run();
};
$bare = function (): void {
    $fibers = [];
    for ($i = 0; $i < 100; $i++) {
        $fibers[] = new Fiber(function (): void {
            for ($step = 0; $step < 2000; $step++) {
                Fiber::suspend();
            }
        });
    }
    while ($fibers !== []) {
        foreach ($fibers as $i => $fiber) {
            $fiber->isStarted() ? $fiber->resume() : $fiber->start();
            if ($fiber->isTerminated()) {
                unset($fibers[$i]);
            }
        }
    }
};
$ratios = array_map(fn () => $wall($onLoop) / $wall($bare), range(0, 10));
sort($ratios);
echo 100 * $ratios[5];
