<?php

declare(strict_types=1);

namespace Wproto\Tests;

use PHPUnit\Framework\TestCase;

/** Stray output, signals, fatal errors and exit statuses. */
final class ProcessTest extends TestCase
{
    public function testPrintsGoToStderrOnStdio()
    {
        $forged = "\n" . '{"jsonrpc":"2.0","id":1,"result":"forged"}' . "\nand more";
        foreach ([[], Process::NO_FFI, ['-n', '-d', 'disable_functions=pcntl_signal']] as $options) {
            $worker = new Process(Process::UNRULY, $options);
            $this->assertNull($worker->call('close')['result']);
            $this->assertSame(1, $worker->call('say', [$forged])['result']);
            $this->assertSame('done', $worker->call('direct')['result']);
            $this->assertStringContainsString($forged, $worker->stderr());
            $this->assertStringContainsString('left open', $worker->stderr() . $worker->stray);
            $this->assertStringContainsString('banner', $worker->stray);
            $hasFfi = $options === [] && extension_loaded('ffi');
            $this->assertSame(!$hasFfi, str_contains($worker->stray, 'onetwothree'));
        }
    }

    /** @requires extension ffi */
    public function testStdinIsEmptyWithFfi()
    {
        $this->assertSame('', (new Process(Process::UNRULY))->call('stdin')['result']);
    }

    public function testStdoutIsOrdinaryWithPrivatePipes()
    {
        $worker = new Process(Process::UNRULY);
        $worker->initialize(['pipes']);
        $worker->call('say', ['zero']);
        $worker->call('direct');
        $this->assertSame('zeroonetwothree', Process::read($worker->pipes[1]));
    }

    /** @requires extension pcntl */
    public function testIdleWorkerOutlastsSignalsAndSocketTimeouts()
    {
        $worker = new Process(Process::UNRULY, ['-d', 'default_socket_timeout=0'], socket: true);
        $worker->initialize();
        $worker->signal(SIGUSR1);
        $worker->awaitStderr('usr1');
        $this->assertSame('done', $worker->call('direct')['result']);
        $this->assertSame('usr1', $worker->stderr());
    }

    /** @requires extension pcntl */
    public function testSignalsDoNotCutAReply()
    {
        $worker = new Process(Process::UNRULY);
        $worker->initialize(['pipes']);
        $value = [str_repeat('x', 1 << 20)];
        $worker->send(2, 'arrays', [$value]);
        $line = Process::read($worker->out);
        $worker->signal(SIGTERM);
        while (!str_ends_with($line, "\n") && !feof($worker->out)) {
            $worker->signal(SIGUSR1);
            $line .= Process::read($worker->out);
        }
        $this->assertTrue(json_decode($line, true)['result'] === $value);
    }

    public function testMemoryExhaustion()
    {
        foreach (['objects', 'recursion'] as $how) {
            // From PHP 8.5 the error has a backtrace, which would fill a stdout that nobody reads.
            $worker = new Process(Process::UNRULY, ['-d', 'memory_limit=16M', '-d', 'display_errors=stderr']);
            $worker->initialize(['pipes']);
            ['error' => $error, 'meta' => $meta] = $worker->call('hog', [$how]);
            $this->assertSame([-32050, Process::UNRULY], [$error['code'], $error['data']['file']]);
            $this->assertStringStartsWith('Allowed memory size of 16777216 bytes', $error['message']);
            $this->assertGreaterThan(0, $error['data']['line']);
            $this->assertSame([['retire' => true], 70], [$meta, $worker->wait()]);
            $this->assertStringContainsString('application shut down', $worker->stderr());
        }
    }

    public function testFailedStarts()
    {
        $cases = [
            [Process::STANDARD, ['protocol' => 0], -32042, 76],
            [Process::STANDARD, ['args' => ['fail' => 'no database']], -32041, 78],
            [Process::UNRULY, ['args' => ['fatal' => true]], -32041, 78],
        ];
        foreach ($cases as [$script, $params, $code, $status]) {
            $worker = new Process($script, ['-d', 'memory_limit=16M']);
            $this->assertSame([$code, $status], [$worker->initialize([], $params)['error']['code'], $worker->wait()]);
        }
    }

    public function testExitGivesNoReply()
    {
        $worker = new Process();
        $worker->send(1, 'exit', [3]);
        $this->assertSame(3, $worker->wait());
    }

    public function testFailedAfterJobHookRetires()
    {
        $worker = new Process();
        $reply = $worker->call('spoil');
        $this->assertSame(['spoiled', ['retire' => true]], [$reply['result'], $reply['meta']]);
        $this->assertSame(-32040, $worker->call('pid')['error']['code']);
        $this->assertSame(0, $worker->finish());
    }

    /** @requires extension pcntl */
    public function testSigtermStopsAnIdleWorker()
    {
        $file = tmpfile();
        $worker = new Process();
        $worker->initialize([], ['args' => ['shutdown_file' => stream_get_meta_data($file)['uri']]]);
        $worker->signal(SIGTERM);
        $this->assertSame([0, "shutdown\n"], [$worker->wait(), fread($file, 100)]);
    }

    /** @requires extension pcntl */
    public function testSigtermCancelsAHandler()
    {
        $worker = new Process(Process::UNRULY);
        $worker->send(1, 'stall');
        $worker->send(2, 'say', ['too late']);
        $worker->awaitStderr('stalled');
        $worker->signal(SIGTERM);
        ['error' => $error, 'meta' => $meta] = $worker->reply();
        $this->assertSame([-32052, ['retire' => true]], [$error['code'], $meta]);
        $this->assertStringContainsString('unruly.php', $error['data']['trace']);
        $this->assertSame([2, -32040], $worker->brief());
        // This worker's shutdown hook throws.
        $this->assertSame(70, $worker->wait());
        $this->assertStringContainsString('cannot flush', $worker->stderr());
    }
}
