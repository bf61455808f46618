<?php

declare(strict_types=1);

namespace Wproto\Tests;

use PHPUnit\Framework\TestCase;

/** No job harms another, whatever its handler does to the process. */
final class UntidyHandlerTest extends TestCase
{
    private const SCRIPT = __DIR__ . '/untidy.php';

    public static function modes()
    {
        return self::modesInOneProcess() + ['isolate' => ['isolate']];
    }

    public static function modesInOneProcess()
    {
        return ['plain' => ['plain'], 'fibers' => ['fibers']];
    }

    /**
     * @dataProvider modes
     * @requires extension pcntl
     */
    public function testForksAChild($mode)
    {
        $ends = [
            'throw' => 255, 'return' => 0, 'exit' => 5, 'fatal' => 255, 'report' => 0, 'nest' => 255, 'wait' => 0,
            'in task' => 0, 'yield' => [0], 'sigterm' => extension_loaded('posix') ? -SIGTERM : 128 + SIGTERM,
        ];
        foreach ($ends as $how => $end) {
            $worker = $this->start($mode);
            $this->assertSame($end, $worker->call('do', ["fork $how"])['result'] ?? null, $how);
            $this->assertSame(0, $worker->finish());
            $stderr = $worker->stderr();
            $this->assertSame([1, 1], [substr_count($stderr, '[after]'), substr_count($stderr, '[shut down')], $how);
            $said = ['throw' => 'only the child', 'report' => 'from the child', 'nest' => 'belongs to the parent'];
            $this->assertStringContainsString($said[$how] ?? '', $stderr);
        }
    }

    /**
     * @dataProvider modes
     * @requires extension pcntl
     */
    public function testForksAChildThatLeavesTheParentsFilesAlone($mode)
    {
        $worker = $this->start($mode);
        $before = $worker->call('state')['result'];
        $worker->call('do', ['fork throw']);
        $this->assertSame($before, $worker->call('state')['result']);
    }

    /**
     * @dataProvider modes
     * @requires extension pcntl
     */
    public function testForksInAHook($mode)
    {
        foreach (['onStart', 'beforeJob', 'afterJob', $mode === 'isolate' ? 'afterFork' : 'onShutdown'] as $hook) {
            $worker = $this->start($mode, [$hook, 'fork return']);
            $this->assertSame(1.5, $worker->call('float', [1.5])['result']);
            $this->assertSame(0, $worker->finish());
            $this->assertSame('[after][shut down in ' . getcwd() . ']', $worker->stderr(), $hook);
        }
    }

    /** @requires extension pcntl */
    public function testForksWhileAnotherJobWaits()
    {
        $worker = $this->start('fibers');
        $worker->send(2, 'wait', ['next']);
        $worker->send(3, 'wait', ['readable']);
        foreach (['wait' => 0, 'exit' => 5, 'throw' => 255] as $how => $end) {
            $this->assertSame($end, $worker->call('do', ["fork $how"])['result']);
        }
        $this->assertStringNotContainsString('[unwound]', $worker->stderr());
    }

    /** @dataProvider modes */
    public function testDiesWithAReason($mode)
    {
        foreach (['', ' in buffer', ' in destructor', ' in generator', ' in fiber', ' in task'] as $where) {
            $cause = $this->causeOfDeath($mode, $this->start($mode), "die$where");
            $this->assertStringContainsString('do called exit or die, having printed: the ledger is locked', $cause);
        }
    }

    /** @dataProvider modes */
    public function testDiesInAHook($mode)
    {
        foreach (['beforeJob', 'afterJob', ...($mode === 'isolate' ? ['afterFork'] : [])] as $hook) {
            $cause = $this->causeOfDeath($mode, $this->start($mode, [$hook, 'die']), 'nothing');
            $this->assertStringContainsString('the ledger is locked', $cause);
        }
        $worker = new Process(self::SCRIPT, args: [$mode, 'onStart', 'die']);
        $this->assertNull($worker->initialize(['pipes']));
        $this->assertStringContainsString('a start-up hook called exit or die, having printed: the', $worker->stderr());
    }

    /** @dataProvider modes */
    public function testDiesWithAChildThatPhpWaitsFor($mode)
    {
        $worker = $this->start($mode);
        $error = $worker->call('do', ['die with child'])['error'];
        $this->assertSame(-32050, $error['code']);
        $this->assertStringEndsWith('the ledger is locked', $error['message']);
    }

    public function testDiesWhileAnotherJobWaits()
    {
        $worker = $this->start('fibers');
        $worker->send(2, 'wait', ['sleep']);
        $cause = $this->causeOfDeath('fibers', $worker, 'die in task');
        $this->assertStringContainsString('method do called exit', $cause);
        $this->assertStringNotContainsString('[after]', $worker->stderr());

        $worker = $this->start('fibers');
        $worker->send(2, 'wait', ['sleep']);
        $worker->send(3, 'do', ['fatal']);
        [$bystander, $culprit] = [$worker->reply()['error']['message'], $worker->reply()['error']['message']];
        $this->assertStringStartsWith('Allowed memory size', $culprit);
        $this->assertSame("another job, of method do, ended the process: $culprit", $bystander);
    }

    /** @dataProvider modes */
    public function testChangesASetting($mode)
    {
        $deeds = ['chdir', 'umask', 'ini', 'time zone', 'locale', 'error handler', 'buffer'];
        $signals = extension_loaded('pcntl') ? ['signal handler', 'signal delivery', 'alarm'] : [];
        $extensions = array_filter(['mbstring', 'bcmath', 'libxml'], extension_loaded(...));
        $worker = $this->start($mode);
        $before = $worker->call('state')['result'];
        foreach ([...$deeds, ...$signals, ...$extensions, 'popped error handler'] as $deed) {
            // Sent together, so that the worker does not rest between them.
            $worker->write('{"jsonrpc":"2.0","id":2,"method":"do","params":["' . $deed . '"]}' . "\n"
                . '{"jsonrpc":"2.0","method":"state","id":3}' . "\n");
            $this->assertNotFalse($worker->reply()['result'], $deed);
            $this->assertSame($before, $worker->reply()['result'], $deed);
        }
        $worker->call('do', ['chdir']);
        $this->assertSame(0, $worker->finish());
        $this->assertStringEndsWith('[shut down in ' . getcwd() . ']', $worker->stderr());
    }

    /** @dataProvider modesInOneProcess */
    public function testIsWarnedOnceOfEachSetting($mode)
    {
        $worker = $this->start($mode);
        foreach (['time zone', 'ini', 'time zone', 'ini', 'nothing'] as $deed) {
            $worker->call('do', [$deed]);
        }
        foreach (['the time zone', 'the ini setting precision', 'the ini setting user_agent'] as $name) {
            $this->assertSame(1, preg_match_all("/put back $name, .* method do\. .* onStart\n/", $worker->stderr()));
        }
    }

    /** @dataProvider modesInOneProcess */
    public function testSetsUpTheEnvironmentOnce($mode)
    {
        $worker = $this->start($mode);
        $worker->call('do', ['environment']);
        $this->assertSame('7', $worker->call('do', ['environment'])['result']);
    }

    /** @dataProvider modesInOneProcess */
    public function testRaisesTheMemoryLimitAndLeavesGarbage($mode)
    {
        $worker = $this->start($mode, options: ['-d', 'memory_limit=16M']);
        foreach (range(1, 2) as $_) {
            $this->assertSame(['jsonrpc' => '2.0', 'id' => 1, 'result' => '16M'], $worker->call('do', ['garbage']));
        }
    }

    /** @dataProvider modesInOneProcess */
    public function testChangesASettingAfterManyTidyJobs($mode)
    {
        $worker = $this->start($mode);
        $before = $worker->call('state')['result'];
        for ($jobs = 0; $jobs < 1100; $jobs++) {
            $worker->call('do', ['nothing']);
        }
        $worker->call('do', ['umask']);
        // Not a wait for the worker: its checks now go by the clock.
        usleep(4000);
        $this->assertSame($before, $worker->call('state')['result']);
    }

    /** @dataProvider modes */
    public function testChangesWhatCannotBePutBack($mode)
    {
        $causes = [
            'close stdout' => 'closed STDOUT', 'close stderr' => 'closed STDERR', 'open_basedir' => 'open_basedir',
            'fixed buffer' => 'cannot be removed', 'failing buffer' => 'cannot compress',
        ];
        foreach ($causes as $deed => $cause) {
            $worker = $this->start($mode);
            $this->assertArrayHasKey('result', $worker->call('do', [$deed]), $deed);
            $next = $worker->call('float', [1.5]);
            if ($mode === 'isolate') {
                $this->assertSame(1.5, $next['result']);
                continue;
            }
            $this->assertSame([-32040, ['retire' => true]], [$next['error']['code'] ?? 0, $next['meta'] ?? 0], $deed);
            $this->assertMatchesRegularExpression("/retiring, because .*$cause.*method do\n/s", $worker->stderr());
        }
    }

    public function testChangesDirectoryWhileAnotherJobWaits()
    {
        $worker = $this->start('fibers');
        $worker->send(2, 'wait', ['sleep']);
        $worker->call('visit', ['/']);
        $this->assertSame(-32040, $worker->call('visit', [null])['error']['code']);
    }

    /** @dataProvider modes */
    public function testReadsAFileThatHasGrown($mode)
    {
        $file = tmpfile();
        $path = stream_get_meta_data($file)['uri'];
        $worker = $this->start($mode, params: ['args' => $path]);
        foreach ([1, 2] as $size) {
            fwrite($file, 'x');
            $this->assertSame($size, $worker->call('size', [$path])['result']);
        }
    }

    /** @dataProvider modesInOneProcess */
    public function testUsesUpAShareOfTheTimeLimit($mode)
    {
        $worker = $this->start($mode, options: ['-d', 'max_execution_time=1']);
        foreach (range(1, 3) as $_) {
            $this->assertSame('done', $worker->call('do', ['burn'])['result'] ?? null);
        }
    }

    public function testRunsPastTheTimeLimitInAFork()
    {
        $worker = $this->start('isolate', options: ['-d', 'max_execution_time=1']);
        $this->assertStringStartsWith('Maximum execution time', $worker->call('do', ['burn on'])['error']['message']);
    }

    /** @dataProvider modes */
    public function testLowersThePrecisionOfFloats($mode)
    {
        $worker = $this->start($mode);
        $this->assertSame(1234.5, $worker->call('do', ['round'])['params']['done']);
        $this->assertSame([1234567.89, '3'], $worker->reply()['result']);
    }

    /** @dataProvider modes */
    public function testLeavesATaskBehind($mode)
    {
        $worker = $this->start($mode);
        $this->assertSame(['jsonrpc' => '2.0', 'id' => 1, 'result' => null], $worker->call('do', ['leave']));
        $this->assertMatchesRegularExpression('/method do left 1 task.*\[task ended]\[after]$/s', $worker->stderr());
        $this->assertNull($worker->call('do', ['leave failing'])['result']);
        $this->assertStringContainsString('a task of method do failed: RuntimeException: too', $worker->stderr());
        $reply = $worker->call('do', ['leave stubborn']);
        $this->assertSame([null, $mode !== 'isolate'], [$reply['result'], $reply['meta']['retire'] ?? false]);
        $this->assertStringContainsString('goes on though it is cancelled', $worker->stderr());
    }

    /** @dataProvider modes */
    public function testWaitsOnTheLoopAndIsCancelled($mode)
    {
        $worker = $this->start($mode);
        foreach (['sleep', 'suspend', 'readable', 'await', 'next'] as $round => $how) {
            $done = $worker->stderr();
            $worker->send($id = $round + 2, 'wait', [$how]);
            $worker->awaitStderr("{$done}[waiting]");
            $worker->write('{"jsonrpc":"2.0","method":"rpc.cancel","params":{"id":' . $id . "}}\n");
            $error = $worker->reply()['error'];
            $this->assertSame([-32052, self::SCRIPT], [$error['code'], $error['data']['file']], $how);
            $this->assertSame("{$done}[waiting][unwound][cleaned up][after]", $worker->stderr());
        }
    }

    /** @dataProvider modes */
    public function testSuspendsAFiberThatNothingResumes($mode)
    {
        $worker = $this->start($mode);
        $worker->send(2, 'do', ['never resumed']);
        if ($mode === 'fibers') {
            // Another job could still resume it.
            $this->assertSame(1.5, $worker->call('float', [1.5])['result']);
            $worker->write('{"jsonrpc":"2.0","method":"rpc.cancel","params":{"id":2}}' . "\n");
        }
        $this->assertStringStartsWith($mode === 'fibers' ? 'cancel' : 'deadlock', $worker->reply()['error']['message']);
        $this->assertNull($worker->call('do', ['leave'])['result']);
    }

    /** @dataProvider modes */
    public function testTakesANumberThatPhpWouldChange($mode)
    {
        $worker = $this->start($mode);
        $message = $worker->call('any', '[[{"id":1},{"id":18446744073709551616}]]')['error']['message'];
        $this->assertStringContainsString('rows[1].id is an integer outside the 64-bit range', $message);
        $this->assertStringContainsString('would round', $worker->call('float', [2 ** 53 + 1])['error']['message']);
        $exact = [2 ** 53, 2 ** 60, PHP_INT_MIN, '18446744073709551616'];
        $shortest = [1234567890123456800, -1152921504606847000, '100000000000000000000', '-123456789012345680000'];
        foreach ([...$exact, ...$shortest] as $number) {
            $this->assertSame((float) $number, $worker->call('float', "[$number]")['result'] ?? null, "$number");
        }
        foreach ([1234567890123456770, PHP_INT_MAX, '100000000000000000001', '1' . str_repeat('0', 400)] as $number) {
            $this->assertSame(-32602, $worker->call('float', "[$number]")['error']['code'] ?? null, "$number");
        }
        $this->assertSame(-32602, $worker->call('any', '[100000000000000000000]')['error']['code']);
    }

    private function start($mode, $hook = [], $params = [], $options = [])
    {
        foreach ($mode === 'isolate' ? ['pcntl', 'ffi'] : [] as $extension) {
            if (!extension_loaded($extension)) {
                $this->markTestSkipped("Extension $extension is required.");
            }
        }
        $worker = new Process(self::SCRIPT, $options, args: [$mode, ...$hook]);
        $worker->initialize(['pipes', 'cancel', 'progress', 'log', 'nested'], $params);
        return $worker;
    }

    /** The crash's message with isolate, and otherwise the stderr that the host puts in the crash. */
    private function causeOfDeath($mode, $worker, $deed)
    {
        $reply = $worker->call('do', [$deed]);
        if ($mode !== 'isolate') {
            $this->assertSame([null, 0], [$reply, $worker->wait()], $deed);
            return $worker->stderr();
        }
        $this->assertSame([-32050, 0], [$reply['error']['code'], $reply['error']['data']['exit_code']], $deed);
        return $reply['error']['message'];
    }
}
