<?php

declare(strict_types=1);

namespace Wproto\Tests;

use PHPUnit\Framework\TestCase;

/** Runs programs that use threads, each as a starting script in a directory of its own. */
abstract class ThreadCase extends TestCase
{
    private const NO_PCNTL = 'disable_functions=pcntl_fork,pcntl_signal,pcntl_async_signals,posix_kill';

    protected string $dir;

    protected function setUp(): void
    {
        mkdir($this->dir = sys_get_temp_dir() . '/wproto-thread-' . bin2hex(random_bytes(6)));
        $this->dir = realpath($this->dir);
    }

    protected function tearDown(): void
    {
        exec('rm -rf ' . escapeshellarg($this->dir));
    }

    /** The script has Call, a task that calls a function by name, and gate(), which waits for the file "open". */
    protected function write(string $code): void
    {
        $sdk = var_export(dirname(__DIR__) . '/autoload.php', true);
        file_put_contents("$this->dir/main.php", <<<PHP
            <?php declare(strict_types=1); namespace App; require $sdk;
            use Wproto\{Runnable, Thread, ThreadException};
            final class Call implements Runnable {
                public function __construct(private string \$function, private array \$with = []) {}
                public function run(array \$args): mixed { return ('App\\\\' . \$this->function)(...\$this->with); }
            }
            function go(string \$function, ...\$with) {
                \$t = new Thread(new Call(\$function, \$with)); \$t->start(outputTarget: null); return \$t;
            }
            function done(Thread \$t) { \$t->join(); return \$t->getError()?->getMessage() ?? \$t->getResult(); }
            function until(callable \$met) { for (\$i = 0; !\$met(); \$i++) { \$i < 9999 ? usleep(2000) : exit(99); } }
            function gate() { until(fn () => file_exists('open')); }
            function say(...\$values) { echo json_encode(\$values); }
            function refusal(callable \$f) { try { \$f(); } catch (ThreadException \$e) { return \$e->getMessage(); } }
            $code
            PHP);
    }

    /** Returns what the script passed to say(). */
    protected function script(string $code, array $env = [], array $flags = []): array
    {
        $this->write($code);
        return $this->php([...$flags, 'main.php'], $env);
    }

    /** Flags for a PHP that runs each task in a fork, if it can, and for one that cannot. */
    public static function runners(): array
    {
        return ['forks' => [[]], 'no FFI' => [['-d', 'ffi.enable=0']], 'no pcntl' => [['-d', self::NO_PCNTL]]];
    }

    /** Runs PHP in the test's directory, and returns the JSON that it printed. */
    protected function php(array $args, array $env = []): array
    {
        $env += ['WPROTO_STATE_DIR' => "$this->dir/state"] + getenv();
        $streams = [['null'], ['pipe', 'w'], ['file', "$this->dir/stderr", 'w']];
        $process = proc_open([PHP_BINARY, ...$args], $streams, $pipes, $this->dir, $env);
        $output = stream_get_contents($pipes[1]);
        $this->assertSame(0, proc_close($process), $output . file_get_contents("$this->dir/stderr"));
        return json_decode($output, true) ?? $this->fail($output);
    }

    protected function await(string $file): void
    {
        for ($deadline = time() + 20; !file_exists("$this->dir/$file"); usleep(2000)) {
            time() < $deadline || $this->fail("$file never appeared");
        }
    }
}
