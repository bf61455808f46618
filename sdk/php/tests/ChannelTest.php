<?php

declare(strict_types=1);

namespace Wproto\Tests;

use PHPUnit\Framework\TestCase;
use Wproto\Blob;
use Wproto\Job;
use Wproto\Worker;

final class ChannelTest extends TestCase
{
    private const REF = '0123456789abcdef-0';

    public static function modes()
    {
        return ['default' => [''], 'isolate' => ['isolate'], 'fibers' => ['fibers']];
    }

    /** @dataProvider modes */
    public function testItemsWaitForCreditAndCanBeCancelled($mode)
    {
        $worker = self::start($mode);
        self::post($worker, ['id' => 2, 'method' => 'count', 'params' => [-1], 'meta' => ['credit' => 1]]);
        $this->assertSame(['id' => 2, 'value' => 0], $worker->reply()['params']);
        self::post($worker, ['method' => 'rpc.credit', 'params' => ['id' => 2, 'bytes' => 66]]);
        $this->assertSame(['id' => 2, 'value' => 1], $worker->reply()['params']);
        self::post($worker, ['method' => 'rpc.cancel', 'params' => ['id' => 2]]);
        $this->assertSame([2, -32052], $worker->brief());
        $this->assertSame([0, 1, 2], $worker->call('count', [3])['result']);
        self::post($worker, ['id' => 3, 'method' => 'count', 'params' => [2], 'meta' => ['credit' => 0]]);
        fclose($worker->in);
        $this->assertSame([0, 1], [$worker->reply()['params']['value'], $worker->reply()['params']['value']]);
        $this->assertSame([3, null], $worker->brief());
        $this->assertSame(0, $worker->wait());
    }

    /** @dataProvider modes */
    public function testEndlessItemsWithNoStreamStopAtALimit($mode)
    {
        $worker = self::start($mode, ['-d', 'memory_limit=32M']);
        $this->assertSame(-32043, $worker->call('count', [-1, false, 1000])['error']['code']);
    }

    /** @dataProvider modes */
    public function testBlobsGoBothWaysAndTheLimitFitsMemory($mode)
    {
        $worker = new Process(options: ['-d', 'memory_limit=32M'], args: [$mode]);
        $limit = $worker->initialize(['blobs'])['result']['limits']['blob'];
        foreach ([0, 5, 70000, $limit, $limit] as $size) {
            $bytes = substr(str_repeat("\n\"blobs\"\xff", $size), 0, $size);
            self::postBlob($worker, 'reverse', $size, $bytes);
            $reply = $worker->reply();
            $this->assertSame([['ref' => $reply['result'], 'size' => $size]], $reply['blobs']);
            $this->assertSame(md5(strrev($bytes)), md5($worker->bytes($size)));
        }
        self::postBlob($worker, 'mirror', $limit + 1, str_repeat("\n", $limit + 1));
        $this->assertSame([2, -32055], $worker->brief());
        self::postBlob($worker, 'mirror', 10, 'short');
        fclose($worker->in);
        $this->assertSame([2, -32600], $worker->brief());
    }

    /** @dataProvider modes */
    public function testALargeBlobThatIsCutShortIsRefused($mode)
    {
        $worker = new Process(args: [$mode]);
        $worker->initialize(['blobs']);
        self::postBlob($worker, 'mirror', 2 << 20, str_repeat('x', (2 << 20) - 1));
        fclose($worker->in);
        $this->assertSame([2, -32600], $worker->brief());
    }

    public function testALargeBlobSurvivesAnInterruptedRead()
    {
        $line = '{"blobs":[{"ref":"a","size":2000000},{"ref":"b","size":1000000}]}';
        $incoming = \Wproto\Internal\Wire\IncomingBlobs::after($line, 3000000);
        $blobs = ['a' => random_bytes(2000000), 'b' => random_bytes(1000000)];
        $incoming->add(substr($blobs['a'], 0, 10));
        $pieces = [substr($blobs['a'], 10, 90000), '', ...str_split($blobs['b'], 300000)];
        $read = function () use (&$pieces) {
            return array_shift($pieces);
        };
        $this->assertTrue($incoming->pull($read));
        $this->assertFalse($incoming->pull($read));
        $incoming->add(substr($blobs['a'], 90010));
        $this->assertTrue($incoming->pull($read));
        $this->assertSame(0, $incoming->missing());
        $this->assertSame(array_map('md5', $blobs), array_map('md5', $incoming->finish()->blobs));
    }

    /** @dataProvider modes */
    public function testProgressAndLogsComeBeforeTheReply($mode)
    {
        $worker = self::start($mode);
        $expected = ['id' => 1, 'done' => 1, 'total' => 1, 'message' => 'step 1'];
        $this->assertSame($expected, $worker->call('progress', [1])['params']);
        $this->assertSame([1, null], $worker->brief());
        $expected = ['id' => 1, 'level' => 'warn', 'message' => 'm', 'fields' => ['a' => 1]];
        $this->assertSame($expected, $worker->call('log', ['warn', 'm', ['a' => 1]])['params']);
        $this->assertSame([1, null], $worker->brief());
    }

    /** @requires extension pcntl */
    public function testFibersKeepToTheirSlotsAndStopOnSigterm()
    {
        $worker = self::start('2');
        $worker->send(2, 'sleep', [60000]);
        $this->assertSame('hi', $worker->call('echo', ['hi'])['result']);
        $worker->send(3, 'sleep', [60000]);
        $worker->send(4, 'echo', [4]);
        self::post($worker, ['method' => 'rpc.cancel', 'params' => ['id' => 3]]);
        $this->assertSame([[3, -32052], [4, 4]], [$worker->brief(), $worker->brief()]);
        $worker->signal(SIGTERM);
        $this->assertSame([2, -32052], $worker->brief());
        $this->assertSame(0, $worker->wait());
    }

    public function testAFatalErrorAnswersEveryFiber()
    {
        $worker = self::start('fibers', ['-d', 'memory_limit=32M']);
        $worker->send(2, 'sleep', [60000]);
        $worker->send(3, 'repeat', ['x', 1 << 30]);
        $this->assertSame([[2, -32050], [3, -32050]], [$worker->brief(), $worker->brief()]);
        $this->assertSame(70, $worker->wait());
    }

    /** @requires extension pcntl */
    public function testSigtermInterruptsAFiberThatNeverYields()
    {
        $worker = new Process(__DIR__ . '/spinning.php');
        $worker->initialize(['log']);
        $this->assertSame(1, $worker->call('spin')['params']['id']);
        $worker->awaitStderr('spinning');
        $worker->signal(SIGTERM);
        $error = $worker->reply()['error'];
        $this->assertSame([-32052, 'spinning.php'], [$error['code'], basename($error['data']['file'])]);
    }

    public function testALocalCallHasEveryChannel()
    {
        require_once 'Psr/Log/autoload.php';
        $worker = new Worker();
        $worker->handle('parts', function (Job $job, Blob $data, string $raw) {
            $job->progress(1, 2, 'half');
            $job->logger()->warning('got {n}', ['n' => 2, 'nan' => NAN, 'file' => STDIN]);
            yield $data;
            yield ['raw' => new Blob($raw)];
        });
        $seen = [];
        $note = function (...$args) use (&$seen) {
            $seen[] = $args;
        };
        $items = $worker->call('parts', ['AP8=', new Blob("\xfe")], onProgress: $note, onLog: $note);
        $this->assertEquals([new Blob("\x00\xff"), ['raw' => new Blob("\xfe")]], $items);
        $fields = ['n' => 2, 'nan' => 'NAN', 'file' => '(resource (stream))'];
        $this->assertSame([[1, 2, 'half'], ['warn', 'got 2', $fields]], $seen);
    }

    public function testIsolateRefusesConcurrency()
    {
        $this->expectExceptionMessage('isolate runs one job at a time');
        new Worker(isolate: true, concurrency: 2);
    }

    private static function start($mode, $options = [])
    {
        $worker = new Process(options: $options, args: [$mode]);
        $worker->initialize(['pipes', 'cancel', 'items', 'progress', 'log']);
        return $worker;
    }

    private static function post($worker, $message)
    {
        $worker->write(json_encode(['jsonrpc' => '2.0'] + $message) . "\n");
    }

    private static function postBlob($worker, $method, $size, $bytes)
    {
        $blobs = [['ref' => self::REF, 'size' => $size]];
        self::post($worker, ['id' => 2, 'method' => $method, 'params' => [self::REF], 'blobs' => $blobs]);
        $worker->write($bytes);
    }
}
