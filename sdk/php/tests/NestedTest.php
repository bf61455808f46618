<?php

declare(strict_types=1);

namespace Wproto\Tests;

use PHPUnit\Framework\TestCase;

/** Jobs that start jobs, with the test as their host. */
final class NestedTest extends TestCase
{
    public function modes()
    {
        return ['default' => [''], 'isolate' => ['isolate'], 'fibers' => ['fibers']];
    }

    /** @dataProvider modes */
    public function testRepliesFindTheirJobsAndOtherJobsKeepTheirTurn($mode)
    {
        $worker = $this->worker($mode);
        $worker->send(7, 'delegate', ['subtract', [3, 1], 'other', 2]);
        [$first, $second] = [$worker->reply(), $worker->reply()];
        $this->assertSame([1, 2, [3, 1]], [$first['id'], $second['id'], $first['params']]);
        $this->assertSame(['parent' => 7, 'pool' => 'other'], $first['meta']);
        $worker->send(8, 'delegate', ['pid']);
        $this->tell($worker, ['id' => 99, 'result' => 'stray'], ['result' => ['id' => 1], 'id' => 2]);
        $this->tell($worker, ['id' => 1, 'result' => str_repeat('x', 2 << 20)]);
        $messages = array_column([$worker->reply(), $worker->reply()], null, 'id');
        $this->assertSame([['id' => 1], ['parent' => 8]], [$messages[7]['result'], $messages[3]['meta']]);

        $this->tell($worker, ['id' => 3, 'error' => ['code' => -32050, 'message' => 'gone', 'data' => ['pid' => 5]]]);
        $error = $worker->reply()['error'];
        $this->assertSame(-32000, $error['code']);
        $this->assertSame(['message' => 'gone', 'code' => -32050, 'pid' => 5], $error['data']['cause']);
        $this->assertSame(0, $worker->finish());
    }

    /** @dataProvider modes */
    public function testCancellationAndTheEndOfInputEndTheWait($mode)
    {
        $worker = $this->worker($mode);
        $this->assertSame('pid', $worker->call('delegate', ['pid'])['method']);
        $this->tell($worker, ['method' => 'rpc.cancel', 'params' => ['id' => 1]]);
        $this->assertSame([1, -32052], $worker->brief());
        $this->tell($worker, ['id' => 1, 'result' => 'late']);
        $this->assertSame(2, $worker->call('delegate', ['pid'])['id']);
        fclose($worker->in);
        $this->assertSame([[1, -32000], 0], [$worker->brief(), $worker->wait()]);
    }

    /** @dataProvider modes */
    public function testBlobsComeBack($mode)
    {
        $worker = $this->worker($mode);
        $worker->call('delegate', ['bytes']);
        $bytes = random_bytes(1 << 20);
        $this->tell($worker, ['id' => 1, 'result' => 'r', 'blobs' => [['ref' => 'r', 'size' => 1 << 20]]]);
        $worker->write($bytes);
        $this->assertTrue($bytes === $worker->bytes($worker->reply()['blobs'][0]['size']));
    }

    /** @dataProvider modes */
    public function testABlobOverTheLimitIsAnError($mode)
    {
        $worker = new Process(args: [$mode]);
        $worker->initialize(['nested', 'blobs'], ['limits' => ['blob' => 2]]);
        $worker->call('delegate', ['bytes']);
        $this->tell($worker, ['id' => 1, 'result' => 'r', 'blobs' => [['ref' => 'r', 'size' => 3]]]);
        $worker->write('abc');
        $this->assertSame(-32043, $worker->reply()['error']['data']['cause']['code']);
    }

    /** @dataProvider modes */
    public function testEveryKindOfCallUnderARealHost($mode)
    {
        Process::skipUnlessPossible([$mode]);
        $pool = new \Wproto\Pool([PHP_BINARY, __DIR__ . '/nesting.php', $mode], 1, flags: ['--allow-commands']);
        $this->assertSame([6, 90300, range(0, 2999), "a;b\n"], $pool->call('all', timeout: 20));
        $pool->close();
    }

    public function testAHostWithoutTheCapabilityGetsNoRequest()
    {
        $error = (new Process())->call('delegate', ['pid'])['error'];
        $this->assertSame(-32000, $error['code']);
        $this->assertStringContainsString('nested', $error['message']);
    }

    private function worker($mode)
    {
        $worker = new Process(args: [$mode]);
        $worker->initialize(['nested', 'cancel', 'blobs']);
        return $worker;
    }

    private function tell($worker, ...$messages)
    {
        foreach ($messages as $message) {
            $worker->write(json_encode(['jsonrpc' => '2.0'] + $message) . "\n");
        }
    }
}
