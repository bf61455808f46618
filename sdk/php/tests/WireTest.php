<?php

declare(strict_types=1);

namespace Wproto\Tests;

use PHPUnit\Framework\TestCase;

final class WireTest extends TestCase
{
    public function testHandshake()
    {
        $worker = new Process(options: ['-d', 'memory_limit=32M']);
        $result = $worker->initialize(['pipes', 'tickets', 'cancel', 'new'], ['args' => ['a' => 1]])['result'];
        $this->assertSame(['pipes', 'tickets', 'cancel'], $result['capabilities']);
        $this->assertSame('Takes one number from another.', $result['methods'][1]['doc']);
        $minuend = ['name' => 'minuend', 'type' => 'int', 'required' => true];
        $this->assertSame($minuend, $result['methods'][1]['params'][0]);
        $worker->tickets(1);
        $this->assertSame(['a' => 1], $worker->call('args')['result']);
        $this->assertSame(-32600, $worker->call('rpc.initialize', ['protocol' => 1])['error']['code']);

        $longest = str_repeat('x', $result['limits']['line'] - 100);
        $worker->tickets(2);
        $worker->send(2, 'echo', [$longest]);
        $this->assertTrue($worker->brief() === [2, $longest]);
        $worker->send(3, 'echo', [str_repeat('x', 48 << 20)]);
        $this->assertSame([null, -32055], $worker->brief());
        $this->assertSame(0, $worker->finish());
    }

    public function testLeavesOtherDescriptorsAlone()
    {
        $reply = (new Process())->initialize(['pipes', 'tickets'], ['inodes' => [3 => '1', 4 => '1', 5 => '1']]);
        $this->assertSame([], $reply['result']['capabilities']);
    }

    public function testValuesAndIdsAreExact()
    {
        $worker = new Process(options: ['-d', 'serialize_precision=5']);
        $values = ['null', 'false', '0', '""', '{}', '[]', '{"0":"a"}', '1.0', '0.1234567891', '9223372036854775807',
            '-9223372036854775808', '{"":"\u0000"}', '{"a":1,"meta":{}}', '",1e999"'];
        foreach (['0', '"1"', '9007199254740993', '18446744073709551615', 'null'] as $id) {
            foreach ($values as $value) {
                $worker->send($id, 'echo', "{\"value\":$value}");
                $this->assertSame("{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$value}", $worker->line());
            }
        }
    }

    public function testRefusesValuesThatWouldChange()
    {
        foreach (['echo' => new Process(), 'arrays' => new Process(Process::UNRULY)] as $method => $worker) {
            foreach (['9223372036854775808', '-9223372036854775809', '1e999', '-1.5E+400', '{"\u0000a":1}'] as $value) {
                $reply = $worker->call($method, "[[$value]]");
                ['code' => $code, 'data' => $data] = $reply['error'];
                $this->assertSame([1, -32602, 'value'], [$reply['id'], $code, $data['param']], $value);
            }
        }
    }

    public function testErrorsLeaveTheWorkerAlive()
    {
        $worker = new Process();
        $this->assertSame(-32044, $worker->call('unencodable', ['nan'])['error']['code']);
        $this->assertSame(-32044, $worker->call('unencodable', ['utf8'])['error']['code']);
        $this->assertSame("bad byte \u{FFFD}", $worker->call('unencodable', ['error'])['error']['message']);
        $this->assertSame(-32000, $worker->call('fail', ['no', -32050])['error']['code']);
        ['code' => $code, 'data' => $data] = $worker->call('fail', ['no', 7, true])['error'];
        $this->assertSame([7, true, 'root cause'], [$code, $data['permanent'], $data['cause']['message']]);
    }

    public function testLimits()
    {
        $worker = new Process();
        $worker->initialize([], ['limits' => ['line' => 1000, 'depth' => 3]]);
        $room = 1000 - strlen('{"jsonrpc":"2.0","id":1,"result":""}');
        $this->assertSame($room, strlen($worker->call('repeat', ['x', $room])['result']));
        $error = $worker->call('repeat', ['x', $room + 1])['error'];
        $this->assertSame([-32043, 'the result is over the line limit of 1000 bytes'], array_values($error));
        $this->assertSame(-32055, $worker->call('echo', [str_repeat('x', 1000)])['error']['code']);
        $worker->send(1, 'fail', [str_repeat('x', 900)]);
        $this->assertLessThanOrEqual(1000, strlen($worker->line()));
        $this->assertSame([[[]]], $worker->call('nest', [3])['result']);
        $this->assertSame(-32043, $worker->call('nest', [4])['error']['code']);
        foreach ([1, '"slow path"'] as $id) {
            $worker->send($id, 'echo', '[[[1]]]');
            $this->assertSame([[1]], $worker->reply()['result']);
            $worker->send($id, 'echo', '[[[[]]]]');
            $this->assertSame(-32055, $worker->reply()['error']['code']);
        }
    }

    public function testFramingBatchesAndEndOfInput()
    {
        $worker = new Process();
        $job = fn ($id) => "{\"jsonrpc\":\"2.0\",$id\"method\":\"subtract\",\"params\":[3,1]}";
        $text = " \r\n{$job('"id":1,')}\r\n{$job('')}\n[{$job('')}]\n[]\n[{$job('"id":"a",')},7]\n{$job('"id":2,')}";
        array_map($worker->write(...), str_split($text));
        fclose($worker->in);
        $this->assertSame([[1, 2], [null, -32600]], [$worker->brief(), $worker->brief()]);
        [$first, $second] = $worker->reply();
        $this->assertSame(['a', 2, -32600], [$first['id'], $first['result'], $second['error']['code']]);
        $this->assertSame([2, 2], $worker->brief());
        $this->assertSame(0, $worker->wait());
    }

    public function testTickets()
    {
        $worker = new Process();
        $worker->initialize(['pipes', 'tickets']);
        $worker->tickets(2, 3, 4, 5, 6, 7);
        $jobs = [
            2 => ['echo', '["a"]', [2, 'a']],
            ['nothing', '[]', [3, -32601]],
            ['subtract', '[1]', [4, -32602]],
            ['echo', '[oops]', [null, -32700]],
            ['echo', '[1234567890123456789]', [6, 1234567890123456789]],
            ['echo', '["b"]', [7, 'b']],
            ['echo', '["taken back"]', [8, -32040]],
        ];
        foreach ($jobs as $id => [$method, $params]) {
            $worker->send($id, $method, $params);
        }
        foreach ($jobs as [, , $expected]) {
            $this->assertSame($expected, $worker->brief());
        }
        $worker->tickets(10);
        $worker->send(9, 'pid');
        $this->assertSame(76, $worker->wait());
    }

    public function testMeta()
    {
        $worker = new Process();
        $worker->initialize();
        $worker->write('{"jsonrpc":"2.0","id":2,"method":"context","meta":{"timeout":60000,"attempt":2,"tag":"t"}}');
        $worker->write("\n");
        $context = $worker->reply()['result'];
        $this->assertEqualsWithDelta(45000, array_shift($context), 15000);
        $this->assertSame(['attempt' => 2, 'name' => '', 'tag' => 't', 'traceparent' => ''], $context);
    }

    public function testCancellation()
    {
        $cancel = fn ($id) => "{\"jsonrpc\":\"2.0\",\"method\":\"rpc.cancel\",\"params\":{\"id\":$id}}\n";
        $worker = new Process();
        $worker->write($cancel(3));
        $worker->send(1, 'sleep', [600000]);
        $worker->send(2, 'sleep', [600000]);
        $worker->send(3, 'sleep', [1]);
        $worker->write($cancel(2) . $cancel(1));
        $replies = [$worker->brief(), $worker->brief(), $worker->brief()];
        $this->assertSame([[1, -32052], [2, -32052], [3, null]], $replies);

        $worker = new Process(Process::UNRULY);
        $worker->send(1, 'poll');
        $worker->awaitStderr('polling');
        $worker->write($cancel(1));
        $this->assertSame([1, 'noticed'], $worker->brief());
    }
}
