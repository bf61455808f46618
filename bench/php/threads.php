<?php

declare(strict_types=1);

require __DIR__ . '/../../sdk/php/autoload.php';
require 'Symfony/Component/Process/autoload.php';

// Each of these starts a process for an order, and returns a function that waits for its receipt.
$starters = [
    'wproto' => static function (array $order): Closure {
        $thread = new Wproto\Thread(new class ($order) implements Wproto\Runnable {
            public function __construct(private readonly array $order)
            {
            }

            public function run(array $args): array
            {
                return total(...$this->order);
            }
        });
        $thread->start();
        return static fn (): ?array => $thread->join() === 0 ? $thread->getResult() : null;
    },
    'symfony/process' => static function (array $order): Closure {
        $process = new Symfony\Component\Process\Process([PHP_BINARY, __DIR__ . '/once.php', json_encode($order)]);
        $process->start();
        return static fn (): ?array => $process->wait() === 0 ? json_decode($process->getOutput(), true) : null;
    },
];
Wproto\Pool::setBinary($argv[2]);
Wproto\Thread::setBootstrap(__DIR__ . '/total.php');

$running = $receipts = [];
foreach (json_decode(stream_get_contents(STDIN), true) as $order) {
    $running[] = $starters[$argv[1]]($order);
    if (count($running) === 2) {
        $receipts[] = array_shift($running)();
    }
}
echo json_encode([...$receipts, array_shift($running)()]);
