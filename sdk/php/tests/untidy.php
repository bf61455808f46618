<?php

declare(strict_types=1);

namespace Wproto\Tests;

// A worker whose handlers do what real ones do to a process. Its arguments are a mode, and a hook that misbehaves.

use Wproto\Job;
use Wproto\Worker;

require __DIR__ . '/../autoload.php';

[$mode, $hook, $deed] = array_slice($argv, 1) + ['plain', '', ''];
$worker = new Worker(isolate: $mode === 'isolate', concurrency: $mode === 'fibers' ? 4 : 1);
$note = fn ($text) => fwrite(STDERR, "[$text]");
$temporary = tmpfile();
$onError = fn () => true;
set_error_handler($onError, E_NOTICE);

/** Runs $child in a fork, and returns how that ended. */
$fork = function ($child) {
    $pid = pcntl_fork();
    if ($pid === 0) {
        return $child();
    }
    pcntl_waitpid($pid, $status);
    return pcntl_wifsignaled($status) ? -pcntl_wtermsig($status) : pcntl_wexitstatus($status);
};
$dying = fn () => new class {
    public function __destruct()
    {
        die('the ledger is locked');
    }
};
$burn = function ($seconds) {
    $used = fn ($usage) => $usage['ru_utime.tv_sec'] + $usage['ru_utime.tv_usec'] / 1e6
        + $usage['ru_stime.tv_sec'] + $usage['ru_stime.tv_usec'] / 1e6;
    for ($end = $used(getrusage()) + $seconds; $used(getrusage()) < $end;) {
        md5('work');
    }
    return 'done';
};
$deeds = [
    'nothing' => fn () => null,
    'fork throw' => fn () => $fork(fn () => throw new \RuntimeException('only the child')),
    'fork return' => fn () => $fork(fn () => 'child'),
    'fork exit' => fn () => $fork(fn () => exit(5)),
    'fork fatal' => fn () => $fork(fn () => ini_set('memory_limit', '16M') . str_repeat('x', 1 << 30)),
    'fork sigterm' => fn () => $fork(function () {
        proc_close(proc_open(['sh', '-c', 'kill $PPID'], [], $pipes));
        sleep(60);
    }),
    'fork report' => fn (Job $job) => $fork(function () use ($job) {
        $job->progress(1, 1);
        $job->log('warn', 'from the child');
        $job->sleep(0.01);
        return $job->isCancelled() ? exit(1) : null;
    }),
    'fork nest' => fn (Job $job) => $fork(fn () => $job->call('do', ['nothing'])),
    'fork wait' => fn (Job $job) => $fork(fn () => $job->loop()->await(fn () => $job->loop()->sleep(0.05))),
    'fork in task' => fn (Job $job) => $job->loop()->await(fn () => $fork(fn () => 'child')),
    'fork yield' => function () use ($fork) {
        yield $fork(fn () => 'child');
    },

    'die' => fn () => die('the ledger is locked'),
    'die in buffer' => fn () => ob_start() && die('the ledger is locked'),
    'die in destructor' => fn () => (bool) $dying(),
    'die in generator' => function () {
        yield 1;
        die('the ledger is locked');
    },
    'die in fiber' => fn () => (new \Fiber(fn () => die('the ledger is locked')))->start(),
    'die in task' => fn (Job $job) => $job->loop()->await(fn () => die('the ledger is locked')),
    'die with child' => function () {
        $GLOBALS['child'] = popen('while kill -0 $PPID 2>/dev/null; do sleep 0.1; done', 'r');
        die('the ledger is locked');
    },
    'fatal' => fn () => ini_set('memory_limit', '16M') . str_repeat('x', 1 << 30),

    'chdir' => function () {
        $scratch = sys_get_temp_dir() . '/wproto-' . bin2hex(random_bytes(8));
        return mkdir($scratch) && chdir($scratch) && rmdir($scratch);
    },
    'umask' => fn () => umask(0777),
    'ini' => fn () => [ini_set('precision', '3'), ini_set('user_agent', 'x'), error_reporting(1), set_time_limit(9)],
    'environment' => fn () => [getenv('TENANT'), putenv('TENANT=7')][0],
    'mbstring' => fn () => mb_internal_encoding('ISO-8859-1') && mb_substitute_character('none')
        && mb_detect_order('UTF-8') && mb_http_output('SJIS'),
    'bcmath' => fn () => bcscale(4),
    'libxml' => fn () => [libxml_use_internal_errors(true)],
    'garbage' => function () {
        $limit = ini_set('memory_limit', '256M');
        $cycle = (object) ['text' => str_repeat('x', 24 << 20)];
        $cycle->self = $cycle;
        return $limit;
    },
    'time zone' => fn () => date_default_timezone_set('Asia/Tokyo'),
    'locale' => fn () => setlocale(LC_ALL, 'C.UTF-8'),
    'error handler' => fn () => [set_error_handler('is_int'), set_exception_handler('is_int')] !== [],
    'popped error handler' => fn () => restore_error_handler(),
    'buffer' => fn () => ob_start() && ob_start(),
    'signal handler' => fn () => pcntl_signal(SIGTERM, SIG_IGN) && pcntl_signal(SIGUSR1, fn () => null),
    'signal delivery' => fn () => pcntl_async_signals(false) && pcntl_sigprocmask(SIG_BLOCK, [SIGTERM]),
    'alarm' => fn () => pcntl_alarm(600),
    'close stdout' => fn () => fclose(STDOUT),
    'close stderr' => fn () => fclose(STDERR),
    'open_basedir' => fn () => ini_set('open_basedir', '/'),
    'fixed buffer' => fn () => ob_start(null, 0, 0),
    'failing buffer' => fn () => ob_start(fn () => throw new \RuntimeException('cannot compress')),
    'burn' => fn () => $burn(0.4),
    'burn on' => fn () => $burn(20),
    'round' => function (Job $job) {
        ini_set('serialize_precision', '3');
        $job->progress(1234.5);
        return [1234567.89, ini_get('serialize_precision')];
    },

    'leave' => fn (Job $job) => $job->loop()->defer(function () use ($job, $note) {
        try {
            $job->loop()->sleep(600);
        } finally {
            $job->loop()->sleep(0.001);
            $note('task ended');
        }
    }),
    'leave failing' => fn (Job $job) => $job->loop()->defer(fn () => throw new \RuntimeException('too late')),
    'leave stubborn' => fn (Job $job) => $job->loop()->defer(function () use ($job) {
        try {
            $job->loop()->suspend();
        } catch (\Exception) {
            $job->loop()->sleep(600);
        }
    }),
    'never resumed' => fn (Job $job) => $job->loop()->await(fn () => $job->loop()->suspend()),
];

if ($hook !== '') {
    $worker->$hook(fn () => $deeds[$deed]());
}
$worker->afterJob(fn () => is_resource(STDERR) && $note('after'));
$worker->onShutdown(fn () => is_resource(STDERR) && $note('shut down in ' . getcwd()));
$worker->handle('do', fn (Job $job, string $deed) => $deeds[$deed]($job));
$worker->handle('state', function () use ($temporary, $onError) {
    $handlers = [set_error_handler(null) === $onError, set_exception_handler(null)];
    restore_error_handler();
    restore_exception_handler();
    $signals = function_exists('pcntl_signal') ? [
        array_map(fn ($signal) => gettype(pcntl_signal_get_handler($signal)), [SIGTERM, SIGUSR1]),
        [pcntl_async_signals(), pcntl_alarm(0), pcntl_sigprocmask(SIG_BLOCK, [SIGKILL], $blocked), $blocked],
    ] : null;
    return [
        [getcwd(), umask(), ini_get_all(null, false), error_reporting()],
        extension_loaded('mbstring')
            ? [mb_internal_encoding(), mb_substitute_character(), mb_detect_order(), mb_http_output()]
            : null,
        extension_loaded('bcmath') ? bcscale() : null,
        extension_loaded('libxml') ? libxml_use_internal_errors() : null,
        [date_default_timezone_get(), setlocale(LC_ALL, '0'), $handlers, ob_get_level(), $signals],
        file_exists(stream_get_meta_data($temporary)['uri']),
    ];
});
$worker->onStart(fn (?string $file) => $file === null ? null : filesize($file));
$worker->handle('size', fn (string $file) => filesize($file));
$worker->handle('visit', fn (?string $path) => [getcwd(), $path === null || chdir($path)][0]);
$worker->handle('float', fn (float $number) => $number);
$worker->handle('any', fn (mixed $rows) => $rows);
$worker->handle('wait', function (Job $job, string $how) use ($note) {
    $loop = $job->loop();
    [$near, $far] = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);
    $wait = match ($how) {
        'sleep' => fn () => $loop->sleep(600),
        'suspend' => fn () => $loop->suspend(600),
        'readable' => fn () => $loop->readable($near),
        'await' => function () use ($loop) {
            $loop->defer($other = new \Fiber(fn () => $loop->sleep(600)));
            $loop->await($other);
        },
        'next' => function () use ($loop) {
            while (true) {
                $loop->next();
            }
        },
    };
    $task = function () use ($wait, $loop, $note) {
        try {
            $note('waiting');
            $wait();
        } finally {
            $note('unwound');
            $loop->sleep(0.001);
            $note('cleaned up');
        }
    };
    \Fiber::getCurrent() === null ? $loop->await($task) : $task();
});
$worker->run();
