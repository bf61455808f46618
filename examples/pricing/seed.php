<?php

// Creates each tenant's database, with prices in cents: php seed.php DIR

declare(strict_types=1);

$tenants = [
    'acme' => ["('anvil', 5000), ('rope', 300)", "('coupon == \"SPRING\"', 10)"],
    'globex' => ["('anvil', 6000), ('laser', 90000)", "('subtotal >= 100000', 5)"],
];
foreach ($tenants as $tenant => [$products, $discounts]) {
    (new PDO("sqlite:$argv[1]/$tenant.sqlite"))->exec("
        CREATE TABLE products (sku TEXT PRIMARY KEY, cents INTEGER);
        CREATE TABLE discounts (rule TEXT, percent INTEGER);
        INSERT INTO products VALUES $products;
        INSERT INTO discounts VALUES $discounts;
    ");
}
