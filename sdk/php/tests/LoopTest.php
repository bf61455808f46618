<?php

declare(strict_types=1);

namespace Wproto\Tests;

use Fiber;
use PHPUnit\Framework\TestCase;
use Wproto\Exception\LoopException;
use Wproto\Loop;

final class LoopTest extends TestCase
{
    private $loop;
    private $log = [];

    protected function setUp(): void
    {
        $this->loop = new Loop();
    }

    private function steps($name, $count)
    {
        return function () use ($name, $count) {
            for ($i = 1; $i <= $count; $i++) {
                $this->log[] = "$name$i";
                $i < $count && $this->assertNull($this->loop->next('ignored'));
            }
            return $name;
        };
    }

    private function check($order, ...$tasks)
    {
        array_map($this->loop->defer(...), $tasks);
        $this->loop->run();
        $this->assertSame($order, implode(' ', $this->log));
    }

    private function note($task)
    {
        return function () use ($task) {
            try {
                $result = $task();
            } catch (\Exception $e) {
                $result = $e instanceof LoopException ? 'refused' : $e->getMessage();
            }
            $this->log[] = is_string($result) ? $result : json_encode($result);
        };
    }

    private static function pair()
    {
        return stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);
    }

    public function testTaskDeferredInAPassJoinsTheNext()
    {
        $late = fn () => $this->loop->defer($this->steps('c', 2));
        $this->check('a1 b1 a2 b2 c1 a3 c2', $this->steps('a', 3), $late, new Fiber($this->steps('b', 2)));
    }

    public function testAwaitedTaskRunsInItsAwaitersPlace()
    {
        $nested = fn () => $this->loop->await(fn () => $this->loop->await($this->steps('a', 3)));
        $this->check('a1 b1 a2 b2 a3 a b3', $this->note($nested), $this->steps('b', 3));
    }

    public function testAwaitFromMainRunsOnlyThatTask()
    {
        $this->loop->defer($this->steps('b', 1));
        $started = new Fiber(function () {
            $this->loop->sleep(0.002);
            $this->loop->sleep(0.002);
            return $this->loop->await($this->steps('a', 2));
        });
        $started->start();
        $this->assertSame('a', $this->loop->await($started));
        $this->assertSame('a', $this->loop->await($started));
        $this->check('a1 a2 b1');
    }

    public function testFiberDrivenByHand()
    {
        $fiber = new Fiber(fn () => [$this->loop->next('out'), $this->loop->await(fn () => $this->loop->sleep(0.001))]);
        $this->assertSame('out', $fiber->start());
        while (!$fiber->isTerminated()) {
            $fiber->resume('in');
        }
        $this->assertSame(['in', null], $fiber->getReturn());
    }

    public function testMisuse()
    {
        $this->loop->sleep(0);
        $this->note($this->loop->next(...))();
        $this->note(fn () => $this->loop->sleep(1))();
        $this->check(
            'refused refused refused refused refused refused',
            $this->note($this->loop->run(...)),
            $this->note(fn () => $this->loop->sleep(NAN)),
            $this->note(fn () => $this->loop->await(Fiber::getCurrent())),
            $this->note(fn () => $this->loop->readable(fopen('php://memory', 'r'))),
        );
    }

    public function testExceptionLeavesRunAndTheRestCanGoOn()
    {
        $this->loop->defer(fn () => throw new \Exception('boom'));
        $this->loop->defer($this->steps('a', 2));
        $this->note($this->loop->run(...))();
        $this->check('boom a1 a2');
    }

    public function testSleepLastsAndKeepsItsPlace()
    {
        $start = hrtime(true);
        $this->check(
            'a b1 b2',
            $this->note(fn () => $this->loop->sleep(0.005) ?? 'a'),
            function () {
                while ($this->log === []) {
                    $this->loop->next();
                }
                $this->steps('b', 2)();
            },
        );
        $this->assertGreaterThanOrEqual(5e6, hrtime(true) - $start);
    }

    public function testEveryAwaiterGetsTheValueOrException()
    {
        $good = new Fiber(fn () => $this->loop->next() ?? 'v');
        $bad = new Fiber(fn () => $this->loop->sleep(0.001) ?? throw new \Exception('e'));
        $await = fn ($fiber) => $this->note(fn () => $this->loop->await($fiber));
        $this->check('v v e e', $await($good), $await($good), $bad, $await($bad), $await($bad));
        $await($bad)();
        $this->check('v v e e e');
    }

    public function testSuspendResumeAndDeadlock()
    {
        $parked = new Fiber($this->note($this->loop->suspend(...)));
        $this->loop->defer($parked);
        $this->loop->defer($this->note(fn () => $this->loop->suspend(0.001)));
        $this->note($this->loop->run(...))();
        $this->loop->resume($parked);
        $this->check('false refused true');
    }

    public function testStreamsArePolledBesideABusyTask()
    {
        [$a, $b] = self::pair();
        $this->check(
            "false one\n true",
            function () use ($a, $b) {
                $this->note(fn () => $this->loop->readable($a, 0.001))();
                $this->loop->defer(fn () => $this->loop->writable($b) && fwrite($b, "one\ntwo\n"));
                $this->note(fn () => $this->loop->readable($a) ? fgets($a) : '')();
                // The second line is now in PHP's buffer alone.
                $this->note(fn () => $this->loop->readable($a, 5))();
            },
            function () {
                while (count($this->log) < 3) {
                    $this->loop->next();
                }
            },
        );
    }

    public function testClosingAStreamWakesItsWaiter()
    {
        [$a, $b] = self::pair();
        $this->check('true', $this->note(fn () => $this->loop->readable($a)), fn () => fclose($a));
    }

    /** @requires extension pcntl */
    public function testSignalDuringAWaitIsSilent()
    {
        [$a, $b] = self::pair();
        $async = pcntl_async_signals(true);
        pcntl_signal(SIGALRM, fn () => fwrite($b, 'x'));
        pcntl_alarm(1);
        try {
            $this->check('true', $this->note(fn () => $this->loop->readable($a)));
        } finally {
            pcntl_signal(SIGALRM, SIG_DFL);
            pcntl_async_signals($async);
        }
    }

    public function testUnusedTimeoutsTakeNoMemory()
    {
        $before = memory_get_usage();
        $this->loop->await(function () {
            $self = Fiber::getCurrent();
            $this->loop->defer(function () use ($self) {
                while (!$self->isTerminated()) {
                    $this->loop->resume($self);
                    $this->loop->next();
                }
            });
            $this->loop->defer(fn () => $this->loop->suspend(1800));
            for ($i = 0; $i < 30000; $i++) {
                $this->loop->suspend(3600);
            }
        });
        $this->assertLessThan(1 << 20, memory_get_usage() - $before);
    }
}
