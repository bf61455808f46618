<?php

declare(strict_types=1);

require __DIR__ . '/../../sdk/php/autoload.php';

$worker = new Wproto\Worker();
$worker->handle('report', function (Wproto\Job $job, string $text): array {
    // Both nested jobs are sent before either is awaited, so they run side by side.
    $common = $job->submit('common_words', ['text' => $text], pool: 'python');
    $sentences = $job->submit('sentences', ['text' => $text], pool: 'node');

    return ['common' => $common->result(), 'sentences' => $sentences->result()];
});
$worker->run();
