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
