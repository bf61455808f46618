<?php

declare(strict_types=1);

use Shop\Basket;
use Shop\Catalogs;
use Symfony\Component\DependencyInjection\ContainerBuilder;
use Symfony\Component\ExpressionLanguage\ExpressionLanguage;

require getenv('SDK_AUTOLOAD') ?: __DIR__ . '/../../../sdk/php/autoload.php';
require_once 'Symfony/Component/Config/autoload.php';
require_once 'Symfony/Component/DependencyInjection/autoload.php';
require_once 'Symfony/Component/ExpressionLanguage/autoload.php';
require __DIR__ . '/src/Basket.php';
require __DIR__ . '/src/Catalogs.php';

$container = new ContainerBuilder();
$container->register(ExpressionLanguage::class);
$container->register(Catalogs::class)->addArgument(getenv('SHOP_DATA'))->setPublic(true);
$container->autowire(Basket::class)->addTag('kernel.reset')->setPublic(true);
$resettable = array_keys($container->findTaggedServiceIds('kernel.reset'));
$container->compile();
$catalogs = $container->get(Catalogs::class);
$basket = $container->get(Basket::class);

$worker = new Wproto\Worker(isolate: getenv('SHOP_ISOLATE') === 'true');
// A release that cannot reach its databases fails here, before it takes any job.
$worker->onStart(fn () => array_map($catalogs->connection(...), Catalogs::TENANTS));
$worker->afterFork($catalogs->disconnect(...));
$worker->afterJob(fn () => array_map(fn (string $id) => $container->get($id)->reset(), $resettable));
$worker->handle('price', function (string $tenant, array $items, string $coupon) use ($basket): array {
    foreach ($items as $sku => $quantity) {
        $basket->add($tenant, (string) $sku, $quantity);
    }
    return ['cents' => $basket->total($tenant, $coupon), 'release' => basename(__DIR__)];
});
$worker->run();
