<?php

declare(strict_types=1);

require __DIR__ . '/../../sdk/php/autoload.php';

$worker = new Wproto\Worker();
$worker->handle('export', function (string $database, string $table, Wproto\Job $job): Generator {
    $db = new PDO("sqlite:$database", options: [PDO::SQLITE_ATTR_OPEN_FLAGS => PDO::SQLITE_OPEN_READONLY]);
    $name = '"' . str_replace('"', '""', $table) . '"';
    // One transaction, so that the count and the rows agree.
    $db->beginTransaction();
    $total = $db->query("SELECT count(*) FROM $name")->fetchColumn();
    $rows = $db->query("SELECT * FROM $name", PDO::FETCH_NUM);

    yield array_map(fn (int $i) => $rows->getColumnMeta($i)['name'], range(0, $rows->columnCount() - 1));
    foreach ($rows as $done => $row) {
        if ($done % 10_000 === 0) {
            $job->progress($done, $total);
        }
        // A cast would round a float to 14 digits.
        yield array_map(fn ($value) => is_float($value) ? var_export($value, true) : (string) $value, $row);
    }
    $job->progress($total, $total);
});
$worker->run();
