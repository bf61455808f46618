<?php

declare(strict_types=1);

namespace Wproto\Tests;

use PHPUnit\Framework\TestCase;
use Wproto\Thread;
use Wproto\ThreadManager;

final class ThreadManagerTest extends TestCase
{
    public function testATaskRunsInline()
    {
        $manager = new ThreadManager();
        $thread = $manager->spawn(fn () => getmypid());
        $this->assertSame([getmypid(), Thread::MODE_INLINE], [$thread->getResult(), $thread->getMode()]);
        $this->assertSame($thread, $manager->getThread($thread->getId()));
        $failed = $manager->spawn(fn () => throw new \DomainException('no'));
        $this->assertNull($manager->await($failed->getId()));
        $this->assertInstanceOf(\DomainException::class, $failed->getError());
        $this->assertSame([null, null], [$manager->getThread('other'), $manager->status('other')]);
    }

    public function testLongCodeRunsInTheBackgroundAndItsResultCanBeReadTwice()
    {
        $manager = new ThreadManager();
        $thread = $manager->spawnPHPCode('echo strlen("' . str_repeat('x', 1 << 20) . '");');
        $result = $manager->await($thread->getId());
        $this->assertSame(['1048576', 0], [$result['stdout'], $result['exit_code']]);
        $this->assertSame($result, $manager->await($thread->getId(), 0));
        $this->assertLessThan(200, strlen($thread->getCommand()));
    }

    public function testAScriptIsPrivateAndIsRemoved()
    {
        $manager = new ThreadManager();
        $thread = $manager->spawnPHPFile('printf("%o %s", fileperms(__FILE__) & 0777, __FILE__);');
        [$mode, $path] = explode(' ', $manager->await($thread->getId())['stdout'], 2);
        $this->assertSame('600', $mode);
        $this->assertFileDoesNotExist($path);
        $thread = $manager->spawnPHPFile('<?php declare(strict_types=1); echo __FILE__;');
        unset($manager);
        $this->assertSame(0, $thread->getExitCode());
        $this->assertFileDoesNotExist($thread->getStdout());
    }

    public function testCommandsMeetNoShell()
    {
        $manager = new ThreadManager();
        $threads = [
            $manager->spawnProcessCommand('echo', ['$HOME;', "'*'", 5]),
            $manager->spawn(fn () => null, ['command' => 'printenv', 'args' => ['A'], 'env' => ['A' => 'b']]),
            $manager->spawnProcessCommand('pwd', [], ['cwd' => '/']),
            $failed = $manager->spawnPHPCode('fwrite(STDERR, "why"); exit(3);'),
            $manager->spawnProcessCommand('echo no such program'),
        ];
        $results = $manager->joinAll($threads, 30_000);
        $this->assertSame(array_map(fn ($thread) => $thread->getId(), $threads), array_keys($results));
        $printed = array_map(fn ($result) => $result['stdout'] ?? null, array_values($results));
        $this->assertSame(["\$HOME; '*' 5\n", "b\n", "/\n", null, null], $printed);
        $this->assertSame([3, 'why'], [$failed->getExitCode(), $failed->getStderr()]);
    }

    public function testThreadsPastTheLimitWaitAndATimeoutStopsThem()
    {
        $manager = (new ThreadManager())->setMaxConcurrency(2);
        $threads = array_map(fn () => $manager->spawnProcessCommand('sleep', [600]), range(1, 3));
        $statuses = fn () => array_map(fn ($thread) => $manager->status($thread->getId()), $threads);
        $this->assertSame(['running', 'running', 'pending'], $statuses());
        $last = $manager->spawnPHPCode('echo "room";');
        $manager->setMaxConcurrency(4);
        $this->assertSame('room', $manager->await($last->getId(), 30_000)['stdout']);
        $this->assertNull($manager->await($threads[0]->getId(), 10));
        $this->assertSame([null, null, null], array_values($manager->joinAll($threads, 10)));
        $this->assertSame(['failed', 'failed', 'failed'], $statuses());
        $this->assertNull($threads[0]->getExitCode());
    }

    public function testTheQueueAdvancesWhileNobodyPolls()
    {
        $server = stream_socket_server('tcp://127.0.0.1:0');
        $code = sprintf('fread(stream_socket_client("tcp://%s"), 1);', stream_socket_get_name($server, false));
        $manager = (new ThreadManager())->setMaxConcurrency(1);
        $threads = array_map(fn () => $manager->spawnPHPCode($code), range(1, 3));
        foreach ($threads as $thread) {
            $this->assertTrue(fclose(stream_socket_accept($server, 30)));
        }
        $this->assertSame([0, 0, 0], array_column($manager->joinAll($threads), 'exit_code'));
    }
}
