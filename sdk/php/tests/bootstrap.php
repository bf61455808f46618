<?php

declare(strict_types=1);

require __DIR__ . '/../autoload.php';
require __DIR__ . '/Fpm.php';
require __DIR__ . '/Process.php';
require __DIR__ . '/Size.php';
require __DIR__ . '/ThreadCase.php';

// "make build" makes it.
putenv('WPROTO_BIN=' . (getenv('WPROTO_BIN') ?: dirname(__DIR__, 3) . '/bin/wproto'));

// Every diagnostic fails its test, except that PHPUnit and other libraries may use what a later PHP deprecates.
error_reporting(E_ALL);
set_error_handler(static function (int $level, string $message, string $file, int $line): bool {
    if ((error_reporting() & $level) === 0) {
        return false;
    }
    if ($level === E_DEPRECATED && !str_starts_with($file, dirname(__DIR__, 3) . '/')) {
        return true;
    }
    throw new ErrorException($message, 0, $level, $file, $line);
});

// phpcs:disable PSR1.Files.SideEffects
// Tests send signals to workers without pcntl too. These numbers are the same on every Unix.
foreach (['SIGHUP' => 1, 'SIGINT' => 2, 'SIGKILL' => 9, 'SIGTERM' => 15] as $name => $number) {
    defined($name) || define($name, $number);
}
