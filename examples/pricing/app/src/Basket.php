<?php

declare(strict_types=1);

namespace Shop;

use PDO;
use Symfony\Component\ExpressionLanguage\ExpressionLanguage;
use Symfony\Contracts\Service\ResetInterface;
use Wproto\Exception\JobException;

/** The order in hand. Like many services written for one request a process, it is wrong unless it is reset. */
final class Basket implements ResetInterface
{
    private int $subtotal = 0;

    public function __construct(private readonly Catalogs $catalogs, private readonly ExpressionLanguage $rules)
    {
    }

    public function add(string $tenant, string $sku, int $quantity): void
    {
        if ($quantity < 1 || $quantity > 1_000_000) {
            throw new JobException("the quantity of $sku must be from 1 to 1000000", 422, permanent: true);
        }
        $query = $this->catalogs->connection($tenant)->prepare('SELECT cents FROM products WHERE sku = ?');
        $query->execute([$sku]);
        [$cents] = $query->fetch(PDO::FETCH_NUM) ?: throw new JobException("no product $sku", 422, permanent: true);
        $this->subtotal += $quantity * $cents;
    }

    /** In cents, after the best discount whose rule holds. */
    public function total(string $tenant, string $coupon): int
    {
        $best = 0;
        foreach ($this->catalogs->connection($tenant)->query('SELECT rule, percent FROM discounts') as $discount) {
            if ($this->rules->evaluate($discount['rule'], ['subtotal' => $this->subtotal, 'coupon' => $coupon])) {
                $best = max($best, $discount['percent']);
            }
        }
        return $this->subtotal - intdiv($this->subtotal * $best, 100);
    }

    public function reset(): void
    {
        $this->subtotal = 0;
    }
}
