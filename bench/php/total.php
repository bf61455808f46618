<?php

declare(strict_types=1);

/**
 * The small job, which every PHP contender runs.
 *
 * @param list<array{sku: string, qty: int, price: int}> $items
 * @return array{id: int, total: int}
 */
function total(int $id, string $address, array $items): array
{
    $total = 0;
    foreach ($items as $item) {
        $total += $item['qty'] * $item['price'];
    }
    return ['id' => $id, 'total' => $total];
}

/** The small job, except that one in 101 also sleeps for a millisecond. */
function uneven(int $id, string $address, array $items): array
{
    if ($id % 101 === 0) {
        usleep(1000);
    }
    return total($id, $address, $items);
}

/** The small job, which first computes for the given CPU time. Time off the CPU does not count as work done. */
function computing(int $microseconds): Closure
{
    if ($microseconds === 0) {
        return total(...);
    }
    return function (int $id, string $address, array $items) use ($microseconds): array {
        $until = cpuMicroseconds() + $microseconds;
        do {
            $now = cpuMicroseconds();
        } while ($now < $until);
        return total($id, $address, $items);
    };
}

function cpuMicroseconds(): int
{
    $used = getrusage();
    $seconds = $used['ru_utime.tv_sec'] + $used['ru_stime.tv_sec'];
    return 1_000_000 * $seconds + $used['ru_utime.tv_usec'] + $used['ru_stime.tv_usec'];
}
