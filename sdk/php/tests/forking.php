<?php

declare(strict_types=1);

namespace Wproto\Tests;

// An isolating worker whose parent holds a connection that says goodbye when it is destructed.

use Wproto\Worker;

require __DIR__ . '/../autoload.php';

$connect = fn ($name, $socket) => new class ($name, $socket) {
    public function __construct(public $name, public $socket)
    {
    }

    public function __destruct()
    {
        fwrite(STDERR, "[$this->name destructed]");
        $this->socket && stream_socket_shutdown($this->socket, STREAM_SHUT_RDWR);
    }
};
[$near, $far] = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);
$global = $connect('global', $near);
$replaced = $connect('replaced', $near);
$temporary = tmpfile();
register_shutdown_function(fn () => fwrite(STDERR, '[parent shut down]'));
// lcg_value() is reseeded from PHP 8.2, and deprecated from 8.4.
$draw = fn () => [mt_rand(), rand(), ...(PHP_VERSION_ID >= 80200 ? [@lcg_value()] : [])];
$draw();
$count = 0;

(new Worker(isolate: true))
    ->afterFork(fn () => $GLOBALS['replaced'] = 'reconnected')
    ->handle('draw', $draw)
    ->handle('state', fn () => [
        ++$GLOBALS['count'],
        $GLOBALS['replaced'],
        fwrite($near, 'ping') ? fread($far, 4) : null,
        file_exists(stream_get_meta_data($temporary)['uri']),
    ])
    ->handle('end', function (string $how) use ($connect) {
        $GLOBALS['own'] = $connect('own', null);
        register_shutdown_function(fn () => fwrite(STDERR, '[job shut down]'));
        return match ($how) {
            'return' => getmypid(),
            'exit' => exit(3),
            'fatal' => str_repeat('x', 1 << 30),
            'kill' => posix_kill(getmypid(), SIGUSR2),
        };
    })
    ->run();
