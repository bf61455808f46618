<?php

declare(strict_types=1);

namespace Wproto\Tests;

use PHPUnit\Framework\TestCase;

/** Descriptors that stream_select() refuses. */
final class ManyFilesTest extends TestCase
{
    /**
     * @testWith ["plain"]
     *           ["fibers"]
     *           ["isolate"]
     */
    public function testOpensOver1024Files($mode)
    {
        $worker = new Process(__DIR__ . '/crowded.php', args: [$mode]);
        $worker->initialize(['pipes', 'cancel']);
        $text = str_repeat('x', 1 << 20);
        $this->assertTrue($worker->call('echo', [$text])['result'] === $text);
        $this->assertStringContainsString('1,024 open files', $worker->call('watch')['error']['message']);
        $worker->send(2, 'sleep');
        $worker->awaitStderr('sleeping');
        $worker->write('{"jsonrpc":"2.0","method":"rpc.cancel","params":{"id":2}}' . "\n");
        $this->assertSame([2, -32052], $worker->brief());
        $this->assertSame(0, $worker->finish());
    }
}
