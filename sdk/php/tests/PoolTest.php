<?php

declare(strict_types=1);

namespace Wproto\Tests;

use PHPUnit\Framework\TestCase;
use Wproto\Blob;
use Wproto\Exception\OutcomeException;
use Wproto\Loop;
use Wproto\Pool;

final class PoolTest extends TestCase
{
    private const WORKER = [PHP_BINARY, __DIR__ . '/../../../conformance/workers/php/worker.php'];

    private $pool;

    protected function tearDown(): void
    {
        $this->pool?->close();
    }

    public function testResultsAndFailures()
    {
        $pool = $this->pool();
        $this->assertSame(19, $pool->call('subtract', ['subtrahend' => 23, 'minuend' => 42]));
        $this->assertSame('7', $pool->call('context', tag: '7')['tag']);
        $failed = $this->failure(fn () => $pool->call('fail', ['no', 12]));
        $this->assertSame(['failed', 12, 'no'], [$failed->status, $failed->code, $failed->getMessage()]);
        $this->assertSame('root cause', $failed->data['cause']['message']);
        $this->assertSame('crashed', $this->failure(fn () => $pool->call('exit', [3]))->status);
        $this->assertSame('timeout', $this->failure(fn () => $pool->call('sleep', [60000], timeout: 0.02))->status);
        $pool->close();
        $this->assertSame('rejected', $this->failure(fn () => $pool->call('pid'))->status);
    }

    public function testParamsWithNoJsonForm()
    {
        $this->expectExceptionMessage('the request has no JSON form');
        $this->pool()->call('echo', [NAN]);
    }

    public function testAKeyInParamsIsQuotedAsItIs()
    {
        $this->expectExceptionMessageMatches('/params.+the result.* is the float NaN/');
        $this->pool()->call('echo', ['the result' => NAN]);
    }

    public function testHandle()
    {
        $pool = $this->pool(1);
        $pid = $pool->call('pid');
        $job = $pool->submit('sleep', [60000], watch: true);
        $this->assertSame($pid, $job->awaitStart());
        $this->assertFalse($job->wait(0.01));
        $this->assertSame('running', $job->status());
        $pool->resize(2);
        $this->assertNotSame($pid, $pool->call('pid'));
        $job->cancel();
        $this->assertTrue($job->wait());
        $this->assertSame('cancelled', $job->status());
    }

    public function testCallbacks()
    {
        $seen = [];
        $note = function (...$args) use (&$seen) {
            $seen[] = $args;
        };
        $pool = $this->pool();
        $pool->call('progress', [1], onProgress: $note);
        $pool->call('log', ['warn', 'hm', ['a' => 1]], onLog: $note);
        $pool->call('print', ['out'], onOutput: $note);
        $this->assertSame([[1, 1, 'step 1'], ['warn', 'hm', ['a' => 1]], ['stdout', 'out']], $seen);
    }

    public function testCommand()
    {
        $pool = $this->pool = new Pool(env: ['EMPTY' => '']);
        $bytes = random_bytes(2 << 20);
        $job = $pool->run(['sh', '-c', 'cat; echo "$A${EMPTY-unset}$PWD" >&2; exit 3'], '/', ['A' => 'a'], $bytes);
        $this->assertSame(3, $this->failure($job->result(...))->exitCode);
        $this->assertTrue($bytes === $job->stdout());
        $this->assertSame("a/\n", $job->stderr());

        $job = $pool->run(['sleep', '60']);
        $job->awaitStart();
        $this->assertTrue($job->signal('SIGKILL'));
        $this->assertSame('SIGKILL', $this->failure($job->result(...))->signal);
        $this->assertFalse($job->signal('SIGKILL'));
    }

    public function testMapIsOrderedLazyAndBounded()
    {
        $read = 0;
        $inputs = (function () use (&$read) {
            while (true) {
                yield "k$read" => $read++;
            }
        })();
        [$next, $wrong, $ahead] = [0, 0, 0];
        foreach ($this->pool()->map('echo', $inputs) as $key => $value) {
            $wrong += (int) ($key !== "k$next" || $value !== $next);
            $ahead = max($ahead, $read - $next);
            if (++$next === 5000) {
                break;
            }
        }
        $this->assertSame([5000, 0], [$next, $wrong]);
        $this->assertLessThanOrEqual(1024, $ahead);
    }

    public function testMapFailsInTurnAndCancelsTheRest()
    {
        $results = $this->pool()->map('sleep', [1, 'bad', 600000, 600000, 600000]);
        $this->assertNull($results->current());
        $this->assertSame(-32602, $this->failure($results->next(...))->getCode());
    }

    public function testLargeBlobsBothWaysDoNotDeadlock()
    {
        $pool = $this->pool();
        $blob = new Blob(random_bytes(1 << 20));
        $jobs = array_map(fn () => $pool->submit('reverse', [$blob]), range(1, 12));
        foreach ($jobs as $job) {
            $this->assertTrue(strrev($blob->bytes) === $job->result()->bytes);
        }
    }

    public function testStreamYieldsTheElementsOfAnArrayResult()
    {
        $this->assertSame([1, [2], 'c'], iterator_to_array($this->pool(1)->stream('echo', [[1, [2], 'c']])));
    }

    public function testStreamReturnsCreditAndLeavingCancels()
    {
        $pool = $this->pool(1);
        $this->assertSame(range(0, 19999), iterator_to_array($pool->stream('count', [20000])));
        foreach ($pool->stream('count', [-1]) as $item) {
            break;
        }
        $this->assertSame(1, $pool->call('echo', [1]));
    }

    public function testFibersWaitWithoutBlockingEachOther()
    {
        [$pool, $loop, $right] = [$this->pool(), new Loop(), 0];
        $slow = $pool->submit('sleep', [600000]);
        $loop->defer(fn () => $slow->wait());
        for ($i = 0; $i < 500; $i++) {
            $loop->defer(function () use ($pool, $slow, $i, &$right) {
                $text = str_repeat("$i", $i % 100 ? 1 : 300000);
                $echoed = $pool->call('echo', [$text]);
                if (($right += (int) ($echoed === $text)) === 500) {
                    $slow->cancel();
                }
            });
        }
        $loop->run();
        $this->assertSame([500, 'cancelled'], [$right, $slow->status()]);
    }

    public function testAPollingFiberWakesOneThatWaits()
    {
        [$job, $loop] = [$this->pool()->submit('sleep', [30]), new Loop()];
        $loop->defer(fn () => $job->wait());
        $loop->defer(function () use ($job) {
            while (!$job->wait(0.0)) {
                continue;
            }
        });
        $loop->run();
        $this->assertSame('completed', $job->status());
    }

    public function testStartErrorCarriesTheOutput()
    {
        $error = $this->failure(fn () => new Pool(['sh', '-c', 'echo no database >&2; exit 1'], 1));
        $this->assertStringContainsString('no database', $error->getMessage());
    }

    public function testMissingBinary()
    {
        $script = 'Wproto\Pool::setBinary("/no/wproto"); try { new Wproto\Pool(); } catch (Exception $e) { echo $e; }';
        $this->assertStringContainsString('WPROTO_BIN', $this->script($script));
    }

    public function testADeadServeFailsEveryHandle()
    {
        $pool = $this->pool(1);
        $stat = file_get_contents('/proc/' . $pool->call('pid') . '/stat');
        $jobs = [$pool->submit('sleep', [2000]), $pool->submit('sleep', [2000])];
        posix_kill((int) explode(' ', substr($stat, strrpos($stat, ')')))[2], SIGKILL);
        foreach ($jobs as $job) {
            $this->assertSame('crashed', $this->failure($job->result(...))->status);
        }
        $this->assertSame('rejected', $this->failure(fn () => $pool->call('pid'))->status);
    }

    /** @requires extension pcntl */
    public function testAForkedChildHasItsOwnPool()
    {
        $this->assertSame('refused own same', $this->script('
            $pool = new Wproto\Pool(WORKER, 1);
            [$pid, $job] = [$pool->call("pid"), $pool->submit("pid")];
            if (pcntl_fork() === 0) {
                try { $job->result(); } catch (LogicException) { echo "refused "; }
                exit($pool->call("pid") === $pid ? "shared " : "own ");
            }
            pcntl_wait($status);
            echo $job->result() === $pid && $pool->call("pid") === $pid ? "same" : "other";'));
    }

    public function testJobsOutliveTheScriptAndHoldNoneOfItsFiles()
    {
        $dir = $this->directory();
        posix_mkfifo("$dir/gate", 0600);
        posix_mkfifo("$dir/done", 0600);
        // The script's stdout ends while both jobs are still held back.
        $this->script("chdir('$dir');" . '
            $lock = fopen("lock", "c");
            flock($lock, LOCK_EX);
            $pool = new Wproto\Pool(workers: 1);
            $pool->run(["sh", "-c", "cat gate; head -c 2000000 /dev/zero && echo first > first"]);
            $pool->run(["sh", "-c", "cat first > done"]);');
        $free = flock(fopen("$dir/lock", 'c'), LOCK_EX | LOCK_NB);
        file_put_contents("$dir/gate", 'go');
        $this->assertSame(["first\n", true], [file_get_contents("$dir/done"), $free]);
    }

    public function testUnderFpm()
    {
        $dir = $this->directory();
        $binary = \Wproto\Internal\Client\Launch::binary();
        file_put_contents("$dir/page.php", $this->prelude() . "Wproto\Pool::setBinary('$binary');" . '
            $pool = new Wproto\Pool([Wproto\Internal\Client\Launch::php(), WORKER[1]], 1);
            $job = $pool->run(["env"]);
            $job->result();
            echo "seen=", (int) isset(getenv()["HTTP_COOKIE"]), " sum=", $pool->call("subtract", [5, 3]), "\n";
            echo $job->stdout();');
        file_put_contents("$dir/fpm.conf", "[global]\nerror_log=/dev/stderr\ndaemonize=no\n[www]\n"
            . "listen=$dir/socket\npm=static\npm.max_children=1\nenv[APP]=mine\n");
        $fpm = Fpm::program();
        $server = proc_open([$fpm, '-R', '-O', '-y', "$dir/fpm.conf"], [2 => ['pipe', 'w']], $pipes);
        try {
            do {
                $line = fgets($pipes[2]);
            } while ($line !== false && !str_contains($line, 'ready to handle'));
            $socket = stream_socket_client("unix://$dir/socket");
            $params = '';
            $request = ['SCRIPT_FILENAME' => "$dir/page.php", 'REQUEST_METHOD' => 'GET'];
            foreach ($request + ['HTTP_COOKIE' => 's3cret', 'APP' => 's3cret'] as $name => $value) {
                $params .= pack('NN', strlen($name) | 1 << 31, strlen($value) | 1 << 31) . $name . $value;
            }
            foreach ([[1, pack('nx6', 1)], [4, $params], [4, ''], [5, '']] as [$type, $body]) {
                fwrite($socket, pack('CCnnxx', 1, $type, 1, strlen($body)) . $body);
            }
            $response = stream_get_contents($socket);
        } finally {
            proc_terminate($server);
            proc_close($server);
        }
        $this->assertStringContainsString('seen=1 sum=2', $response);
        $this->assertStringContainsString('APP=mine', $response);
        $this->assertStringNotContainsString('s3cret', $response);
    }

    private function pool($workers = 2)
    {
        return $this->pool = new Pool(self::WORKER, $workers);
    }

    private function failure($action)
    {
        try {
            $action();
        } catch (OutcomeException $e) {
            return $e;
        }
        $this->fail('nothing was thrown');
    }

    private function prelude()
    {
        $autoload = var_export(__DIR__ . '/../autoload.php', true);
        return "<?php require $autoload; const WORKER = " . var_export(self::WORKER, true) . ';';
    }

    private function script($code)
    {
        $process = proc_open([PHP_BINARY], [['pipe', 'r'], ['pipe', 'w']], $pipes);
        fwrite($pipes[0], $this->prelude() . $code);
        fclose($pipes[0]);
        $output = stream_get_contents($pipes[1]);
        $this->assertSame(0, proc_close($process), $output);
        return $output;
    }

    private function directory()
    {
        mkdir($dir = sys_get_temp_dir() . '/wproto-' . bin2hex(random_bytes(6)));
        register_shutdown_function(fn () => array_map(unlink(...), glob("$dir/*")) && rmdir($dir));
        return $dir;
    }
}
