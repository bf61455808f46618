<?php

declare(strict_types=1);

use Wproto\Blob;
use Wproto\Exception\JobException;

require __DIR__ . '/../../sdk/php/autoload.php';

$worker = new Wproto\Worker();
$worker->handle('thumbnail', function (Blob $image, int $size): Blob {
    $source = @imagecreatefromstring($image->bytes) ?: throw new JobException('not an image', permanent: true);
    [$width, $height] = [imagesx($source), imagesy($source)];
    $scale = min(1, $size / max($width, $height));
    $small = imagecreatetruecolor(max(1, (int) round($width * $scale)), max(1, (int) round($height * $scale)));
    imagealphablending($small, false);
    imagesavealpha($small, true);
    imagecopyresampled($small, $source, 0, 0, 0, 0, imagesx($small), imagesy($small), $width, $height);

    $png = fopen('php://memory', 'w+');
    imagepng($small, $png);
    return new Blob(stream_get_contents($png, offset: 0));
});
$worker->run();
