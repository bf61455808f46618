<?php

declare(strict_types=1);

require __DIR__ . '/../../sdk/php/autoload.php';
require __DIR__ . '/total.php';

$worker = new Wproto\Worker();
$worker->handle('total', total(...));
$worker->handle('mirror', fn (string $text, array $kids): array => ['text' => $text, 'kids' => $kids]);
$worker->handle('fail', fn (int $id, string $address, array $items) => throw new RuntimeException("no order $id"));
$worker->handle('print', function (int $id, string $address, array $items): array {
    echo $address;
    return total($id, $address, $items);
});
$worker->handle('delegate', fn (Wproto\Job $job, int $id, string $address, array $items): array
    => $job->call('total', ['id' => $id, 'address' => $address, 'items' => $items]));
$worker->handle('fan_out', fn (Wproto\Job $job, array $orders): array => [...$job->map('total', $orders)]);
$worker->handle('text_length', fn (string $text): int => strlen($text));
$worker->handle('blob_length', fn (Wproto\Blob $data): int => strlen($data->bytes));
$worker->handle('uneven', uneven(...));
$worker->handle('hold', fn (Wproto\Job $job) => $job->sleep(3600));
$worker->run();
