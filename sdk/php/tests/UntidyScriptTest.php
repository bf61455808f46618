<?php

declare(strict_types=1);

namespace Wproto\Tests;

/** What a script that hosts jobs, or a thread's task, does to its own process. */
final class UntidyScriptTest extends ThreadCase
{
    private const POOL = <<<'PHP'
        use Wproto\{Loop, Pool, ThreadManager};
        use Wproto\Exception\OutcomeException;
        function pool() { return new Pool([PHP_BINARY, getenv('WORKER')], 2); }
        function failure(callable $f) { try { $f(); } catch (\Exception $e) { return $e->getMessage(); } }

        PHP;

    /** @requires extension posix */
    public function testTheScriptHasManyOpenFiles(): void
    {
        $this->assertSame([3 << 20, [1, 2], false, 7, 7, [1, 2]], $this->host(<<<'PHP'
            function seven() { return 7; }
            // There is no room for a second descriptor for each.
            posix_setrlimit(POSIX_RLIMIT_NOFILE, 1200, 1200) || exit(98);
            for ($files = []; count($files) < 1100; $files[] = fopen('/dev/null', 'r'));
            $pool = pool();
            $slow = $pool->submit('sleep', [60000]);
            $far = new Thread(new Call('seven'));
            $far->start(detached: true);
            $loop = new Loop();
            foreach ([1, 2] as $n) {
                $loop->defer(function () use ($pool, $n, &$fibers) { $fibers[$n] = $pool->call('echo', [$n]); });
            }
            $loop->run();
            say(
                strlen($pool->call('echo', [str_repeat('x', 3 << 20)])),
                iterator_to_array($pool->map('echo', [1, 2])),
                $slow->wait(0.01),
                done(go('seven')),
                done($far),
                [$fibers[1], $fibers[2]],
            );
            $slow->cancel();
            $pool->close();
            PHP));
    }

    /** @requires extension posix */
    public function testATaskHasManyOpenFiles(): void
    {
        $this->assertSame([1 << 20], $this->script(<<<'PHP'
            function large() { return str_repeat('x', 1 << 20); }
            function crowded() {
                for (; count($GLOBALS['files'] ?? []) < 1100; $GLOBALS['files'][] = fopen('/dev/null', 'r'));
                return done(go('large'));
            }
            posix_setrlimit(POSIX_RLIMIT_NOFILE, 1200, 1200) || exit(98);
            say(strlen(done(go('crowded'))));
            PHP));
    }

    /** @requires extension pcntl */
    public function testTheScriptIgnoresItsChildren(): void
    {
        $this->assertSame([[true, 137], [true, 137]], $this->script(<<<'PHP'
            pcntl_signal(SIGCHLD, SIG_IGN);
            $far = new Thread(new Call('gate'));
            $far->start(detached: true);
            say(...array_map(fn ($t) => [$t->kill(), $t->join()], [go('gate'), $far]));
            PHP));
    }

    /** @requires extension pcntl */
    public function testTheScriptForksBesideThreads(): void
    {
        [$refusals, $own, $thread, $waiting] = $this->host(<<<'PHP'
            function seven() { return 7; }
            $thread = go('gate');
            $manager = (new ThreadManager())->setMaxConcurrency(1);
            $manager->spawnPHPCode('while (!file_exists("open")) usleep(2000);');
            $waiting = $manager->spawnPHPFile('echo "ran";');
            if (pcntl_fork() === 0) {
                $refusals = array_map(failure(...), [$thread->kill(...), $thread->join(...), $waiting->kill(...)]);
                $own = [done(go('seven')), $manager->await($manager->spawnPHPFile('echo 1;')->getId())['stdout']];
                file_put_contents('child', json_encode([array_unique($refusals), $own]));
                exit;
            }
            pcntl_wait($status);
            touch('open');
            say(...json_decode(file_get_contents('child')), ...[$thread->join(), done($waiting)]);
            PHP);
        $this->assertSame(['this job belongs to the parent process, and a forked child cannot use it'], $refusals);
        $this->assertSame([[7, '1'], 0, 'ran'], [$own, $thread, $waiting['stdout']]);
    }

    /** @requires extension pcntl */
    public function testATaskOfTheScriptsLoopForksWhileOthersUseThePool(): void
    {
        $this->assertSame([[4 << 20], 'belongs to the parent'], $this->host(<<<'PHP'
            [$pool, $loop, $parent] = [pool(), new Loop(), getmypid()];
            $loop->defer(function () use ($pool, &$seen) {
                try { $seen[] = strlen($pool->call('echo', [str_repeat('x', 4 << 20)])); }
                catch (\LogicException $e) { file_put_contents('child', substr($e->getMessage(), 9, 21)); }
            });
            $loop->defer(function () {
                // The child's loop goes on with half a request to send, while the parent stands still.
                pcntl_fork() === 0 || until(fn () => pcntl_wait($status, WNOHANG) > 0);
            });
            $loop->run();
            getmypid() === $parent && say($seen, file_get_contents('child'));
            PHP));
    }

    /**
     * @testWith [[]]
     *           [["-d", "ffi.enable=0"]]
     * @requires extension pcntl
     */
    public function testATaskForks(array $flags): void
    {
        $this->assertSame(['parent'], $this->script(<<<'PHP'
            function forks() {
                foreach ([true, false] as $throws) {
                    if (pcntl_fork() === 0) { return $throws ? throw new \Exception('child') : 'child'; }
                    pcntl_wait($status);
                }
                return 'parent';
            }
            say(done(go('forks')));
            PHP, flags: $flags));
    }

    /** @dataProvider runners */
    public function testATaskExitsOrDies(array $flags): void
    {
        [$left, $died, $cause, $lost] = $this->script(<<<'PHP'
            function leaves() { go('gate'); exit(3); }
            function dies() { die('no stock'); }
            function wraps() { throw new \Exception('outer', 0, new \LogicException('inner')); }
            function loses() { return ['rows' => [['price' => NAN]]]; }
            [$left, $died, $wrapped] = [go('leaves'), go('dies'), go('wraps')];
            done($wrapped);
            say(
                $left->join(), [$died->join(), $died->readOutput()],
                $wrapped->getError()->data['cause']['message'], done(go('loses')),
            );
            touch('open');
            PHP, flags: $flags);
        $this->assertSame([3, [0, 'no stock'], 'inner'], [$left, $died, $cause]);
        $this->assertStringContainsString('no JSON form', $lost);
    }

    /** @dataProvider runners */
    public function testATaskChangesItsProcessAndLeavesWorkBehind(array $flags): void
    {
        $this->assertSame([1 / 3, [$this->dir, '14', 'printed']], $this->script(<<<'PHP'
            function untidy() {
                register_shutdown_function(function () { touch('late'); throw new \Exception('late'); });
                mkdir('sub');
                chdir('sub');
                ini_set('precision', '3');
                ini_set('serialize_precision', '3');
                fclose(STDOUT);
                return 1 / 3;
            }
            function look() { echo 'printed'; return [getcwd(), ini_get('precision')]; }
            $first = done(go('untidy'));
            until(fn () => file_exists('sub/late'));
            $next = go('look');
            say($first, [...done($next), $next->readOutput()]);
            PHP, flags: [...$flags, '-d', 'precision=14']));
    }

    public function testTheScriptClosesItsStandardStreams(): void
    {
        $this->assertSame([1, 2], $this->host(<<<'PHP'
            fclose(STDERR);
            ini_set('error_log', '');
            $pool = pool();
            $first = $pool->call('echo', [1]);
            error_log('this must not reach the wire');
            say($first, $pool->call('echo', [2]));
            PHP));
    }

    public function testTheScriptRoundsFloatsOrSendsWhatJsonCannotCarry(): void
    {
        [$exact, $setting, $nan, $id] = $this->host(<<<'PHP'
            ini_set('serialize_precision', '5');
            $pool = pool();
            $all = [0.1 + 0.2, 1700000000.123456, 2.0, PHP_INT_MAX, PHP_INT_MIN];
            say(
                $pool->call('echo', [$all]) === $all && iterator_to_array($pool->map('echo', $all)) === $all,
                ini_get('serialize_precision'),
                failure(fn () => $pool->call('echo', [['price' => NAN]])),
                failure(fn () => $pool->call('echo', [1], id: "\xff")),
            );
            PHP);
        $this->assertSame([true, '5'], [$exact, $setting]);
        $this->assertStringContainsString('no JSON form', $nan);
        $this->assertSame("the job's id is not UTF-8, so JSON cannot carry it", $id);
    }

    public function testAWorkerSendsANumberThatNoFloatHolds(): void
    {
        file_put_contents("$this->dir/plain.php", <<<'PHP'
            <?php while ($request = json_decode((string) fgets(STDIN))) {
                $unknown = '"error":{"code":-32601,"message":""}';
                $member = $request->method === 'big' ? '"result":{"a":[1,-1e999]}' : $unknown;
                echo '{"jsonrpc":"2.0","id":', json_encode($request->id), ",$member}\n";
            }
            PHP);
        $this->assertSame(['result.a[1] is a number beyond the range of a float'], $this->host(<<<'PHP'
            say(failure(fn () => (new Pool([PHP_BINARY, 'plain.php'], 1))->call('big')));
            PHP));
    }

    public function testAJobPrintsMoreThanACaptureHolds(): void
    {
        $refusal = "the job's stdout is over the capture limit of 16777216 bytes";
        $this->assertSame([$refusal, 16 << 20, 16 << 20, [17 << 20, 0], [16 << 20, 1 << 20]], $this->host(<<<'PHP'
            function floods() { for ($i = 0; $i < 17; $i++) { echo str_repeat('x', 1 << 20); } }
            ini_set('memory_limit', '128M');
            $pool = new Pool();
            $endless = $pool->run(['cat', '/dev/zero']);
            $seen = [failure($endless->result(...)), strlen($endless->stdout())];
            $full = $pool->run(['head', '-c', (string) (16 << 20), '/dev/zero']);
            $full->result();
            $seen[] = strlen($full->stdout());
            unset($endless, $full);
            for ([$read, $size] = [go('floods'), 0]; $read->join(0.001) === null; $size += strlen($read->readOutput()));
            $seen[] = [$size + strlen($read->readOutput()), $read->getExitCode()];
            $far = new Thread(new Call('floods'));
            $far->start(outputTarget: null, detached: true);
            $far->join();
            say(...$seen, ...[[strlen($far->readOutput()), strlen($far->readOutput())]]);
            PHP));
    }

    private function host(string $code): array
    {
        $worker = __DIR__ . '/../../../conformance/workers/php/worker.php';
        return $this->script(self::POOL . $code, ['WORKER' => $worker]);
    }
}
