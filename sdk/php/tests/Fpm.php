<?php

declare(strict_types=1);

namespace Wproto\Tests;

use PHPUnit\Framework\Assert;

final class Fpm
{
    /** The FPM that was built with this PHP. Skips the test if there is none. */
    public static function program(): string
    {
        $plain = dirname(PHP_BINARY, 2) . '/sbin/php-fpm';
        $found = array_filter([$plain . PHP_MAJOR_VERSION . '.' . PHP_MINOR_VERSION, $plain], is_executable(...));
        return reset($found) ?: Assert::markTestSkipped('This PHP has no FPM.');
    }
}
