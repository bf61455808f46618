<?php

declare(strict_types=1);

namespace Wproto\Tests;

final class ThreadTest extends ThreadCase
{
    public function testStartGivesTheRealPidAndLabelsMakeTheTitle(): void
    {
        [$pid, $seen, $labels] = $this->script(<<<'PHP'
            function me() { return [getmypid(), cli_get_process_title()]; }
            $t = new Thread(new Call('me'), 'Billing', 'Invoice', '7');
            $plain = new Thread(new Call('me'));
            $plain->start();
            say($t->start(), done($t), [$t->getNamespace(), $t->getName(), $t->getTag(), done($plain)[1]]);
            PHP);
        $this->assertSame([$pid, 'WprotoThread Billing -> Invoice@7'], $seen);
        $this->assertSame(['Billing', 'Invoice', '7', 'WprotoThread  -> Call@runnable'], $labels);
    }

    public function testArguments(): void
    {
        $this->assertSame(['anonymous', ['n' => '42', 'f' => '1.5', 'on' => true, 'list' => [1, false]]], $this->script(
            <<<'PHP'
            $t = new Thread(new class implements Runnable { public function run(array $args) { return $args; } });
            $t->start(['n' => 42, 'f' => 1.5, 'on' => true, 'off' => false, 'no' => null, 'list' => [1, false]]);
            say($t->getName(), done($t));
            PHP,
        ));
    }

    public function testJoinTimeoutOneStartAndReuse(): void
    {
        $this->assertSame([-1, 'pending', null, true, false, 'running', true, 0, true, 0], $this->script(<<<'PHP'
            $t = new Thread(new Call('gate'));
            $seen = [$t->join(), $t->getStatus()];
            $t->start();
            array_push($seen, $t->join(0.02), $t->isAlive(), $t->reap(), $t->getStatus());
            $seen[] = str_contains(refusal($t->start(...)), 'already running');
            touch('open');
            array_push($seen, $t->join(), $t->reap());
            $t->start();
            say(...$seen, ...[$t->join()]);
            PHP));
    }

    /** @dataProvider runners */
    public function testExitCodes(array $flags): void
    {
        [$codes, $message, $stderr] = $this->script(<<<'PHP'
            function boom() { throw new \LogicException('no stock'); }
            function leave($code) { exit($code); }
            function fatal() { ini_set('memory_limit', '8M'); return str_repeat('x', 99 << 20); }
            $all = [go('boom'), go('leave', 3), go('leave', 0), go('fatal')];
            say(array_map(fn ($t) => [$t->join(), $t->getStatus()], $all), done($all[0]), $all[0]->readError());
            PHP, flags: $flags);
        $this->assertStringEqualsFile("$this->dir/stderr", '');
        $this->assertSame([[1, 'failed'], [3, 'failed'], [0, 'completed'], [70, 'failed']], $codes);
        $this->assertSame('no stock', $message);
        $this->assertMatchesRegularExpression('/no stock in .*boom\(\):15\nStack trace/', $stderr);
    }

    public function testOutputTargetsAndDebugMode(): void
    {
        [$first, $second, $error, $log] = $this->script(<<<'PHP'
            function talk() { echo 'out'; fwrite(STDERR, 'err'); }
            function sloppy() { return $missing; }
            done($t = go('talk'));
            foreach (['talk', 'sloppy'] as $function) {
                $logged = new Thread(new Call($function));
                $logged->start(debugMode: true, outputTarget: 'task.log');
                $logged->join();
            }
            say($t->readOutput(), $t->readOutput(), $t->readError(), file_get_contents('task.log'));
            PHP);
        $this->assertSame(['out', '', 'err'], [$first, $second, $error]);
        $this->assertMatchesRegularExpression('/^(outerr|errout).*\nWarning: Undefined variable/s', $log);
    }

    /** @dataProvider modes */
    public function testProcessControl(string $detached): void
    {
        $expected = [[130, 143, 137], true, null, true, 0, false];
        $this->assertSame($expected, $this->script("\$detached = $detached;" . <<<'PHP'
            function held($mark) { touch($mark); gate(); }
            $begin = function ($mark) use ($detached) {
                $t = new Thread(new Call('held', [$mark]));
                $t->start(detached: $detached);
                until(fn () => file_exists($mark));
                return $t;
            };
            foreach (['interrupt', 'terminate', 'kill'] as $how) {
                $t = $begin($how);
                $t->$how();
                $codes[] = $t->join();
            }
            $t = $begin('pause');
            $paused = $t->pause();
            touch('open');
            say($codes, $paused, $t->join(0.1), $t->resume(), $t->join(), $t->kill());
            PHP));
        $this->assertStringEqualsFile("$this->dir/stderr", '');
    }

    /** @dataProvider modes */
    public function testATaskOutlivesTheScriptWithItsCleanUp(string $detached): void
    {
        $this->assertSame([false], $this->script("\$detached = $detached;" . <<<'PHP'
            class Last { public function __destruct() { touch('destructed'); } }
            function late() { gate(); $GLOBALS['a'] = new Last(); register_shutdown_function('touch', 'shut'); }
            $t = new Thread(new Call('late'));
            $t->start(detached: $detached, outputTarget: 'mail.log');
            $t->detach();
            say($t->isAlive());
            PHP));
        touch("$this->dir/open");
        $this->await('destructed');
        $this->assertFileExists("$this->dir/shut");
    }

    public static function modes(): array
    {
        return ['attached' => ['false'], 'detached' => ['true']];
    }

    public function testADetachedRecordHoldsNoSecretAndNoTask(): void
    {
        [$pid, $seen, $log, $stored] = $this->script(<<<'PHP'
            function mail($to) { echo 'sent'; return [getmypid(), getenv('WPROTO_THREAD_SECRET')]; }
            Thread::setSecret('key');
            $t = new Thread(new Call('mail', ['ann']));
            $pid = $t->start(detached: true, outputTarget: 'mail.log');
            say($pid, done($t), file_get_contents('mail.log'), shell_exec('find state -type f | xargs cat'));
            PHP);
        $this->assertSame([[$pid, false], 'sent'], [$seen, $log]);
        $this->assertStringContainsString((string) $pid, $stored);
        $this->assertDoesNotMatchRegularExpression('/parcel|' . hash('sha256', 'key') . '/', $stored);
    }

    public function testABoundedPoolOfTenInsideAThread(): void
    {
        $this->assertSame([array_fill(0, 14, 0)], $this->script(<<<'PHP'
            function meet($n) { touch("here$n"); until(fn () => count(glob('here*')) >= 10); }
            function bounded() {
                for ($todo = range(1, 14), $live = $codes = []; $todo || $live; usleep(1000)) {
                    while ($todo && count($live) < 10) { $live[] = go('meet', array_pop($todo)); }
                    foreach (array_filter($live, fn ($t) => $t->reap()) as $key => $t) {
                        $codes[] = $t->getExitCode();
                        unset($live[$key]);
                    }
                }
                return $codes;
            }
            say(done(go('bounded')));
            PHP));
    }

    public function testAResultThroughAFileAndARetry(): void
    {
        $this->assertSame([[1, 1, 0], '...'], $this->script(<<<'PHP'
            final class Flaky implements Runnable {
                public function __construct(private string $path) {}
                public function run(array $args): void {
                    file_put_contents($this->path, '.', FILE_APPEND);
                    filesize($this->path) === 3 || throw new \RuntimeException('again');
                }
            }
            $path = tempnam('.', 'result');
            do { $t = new Thread(new Flaky($path)); $t->start(); } while (($codes[] = $t->join()) && count($codes) < 5);
            say($codes, file_get_contents($path));
            PHP));
    }

    public function testThreeLevelsWithAnAnonymousClass(): void
    {
        $this->assertSame([[[['leaf']]]], $this->script(<<<'PHP'
            function level(int $n) {
                $t = new Thread(new class ($n) implements Runnable {
                    public function __construct(private int $n) {}
                    public function run(array $args) { return [$this->n > 1 ? level($this->n - 1) : 'leaf']; }
                });
                $t->start();
                return done($t);
            }
            say(level(3));
            PHP));
    }

    public function testDeclarationsTravelAndTopLevelCodeRunsOnce(): void
    {
        $this->assertSame([['{7', 'b', 2, 'Big', 3, 'x', $this->dir, true, 9], '.'], $this->script(<<<'PHP'
            use ArrayObject as Bag;
            use function strtolower as lower;
            file_put_contents('runs', '.', FILE_APPEND);
            const LIMIT = 7, OTHER = [1, 2];
            define('MODE', 'x');
            interface Sized { const TWO = 2; }
            trait Helps { private function help() { $n = LIMIT; return "{" . "{$n}"; } }
            enum Size { case Big; }
            #[\AllowDynamicProperties]
            abstract class Base implements Runnable, Sized {
                public function __construct(private readonly int $n) {}
                protected function n() { return $this->n; }
            }
            $loop = new \stdClass();
            $loop->self = $loop;
            $by = 3;
            $task = new class (Size::Big, $loop, new Bag([fn ($n) => $n * $by])) extends Base {
                use Helps;
                public function __construct(private Size $size, protected object $loop, public Bag $bag) {
                    parent::__construct(3);
                }
                public function run(array $args) {
                    return [$this->help(), lower('B'), self::TWO, $this->size->name, $this->n(), MODE, __DIR__,
                        $this->loop->self === $this->loop, $this->bag[0](3)];
                }
            };
            $t = new Thread($task);
            $t->start();
            say(done($t), file_get_contents('runs'));
            PHP));
    }

    public function testWhatCannotBeCarriedIsRefusedWithTheCure(): void
    {
        [$nested, $captured, $pdo, $heap] = $this->script(<<<'PHP'
            $file = fopen('php://memory', 'r');
            $holder = fn () => $file;
            say(
                refusal(fn () => go('gate', (object) ['log' => new \ArrayObject([$file])])),
                refusal(fn () => go('gate', $holder)),
                refusal(fn () => go('gate', new \PDO('sqlite::memory:'))),
                refusal(fn () => go('gate', new \LimitIterator(new \EmptyIterator()))),
            );
            PHP);
        $this->assertMatchesRegularExpression('/^\$task->with\[0]->log.* is a resource .*inside run\(\)/', $nested);
        $this->assertStringContainsString('$task->with[0]->file is a resource', $captured);
        $this->assertMatchesRegularExpression('/PDO.*inside run\(\)/', $pdo);
        $this->assertStringContainsString('$task->with[0] is a LimitIterator, whose contents', $heap);
    }

    public function testDirectoryEnvironmentAndBootstrapAreTheStartersOfTheMoment(): void
    {
        mkdir("$this->dir/vendor/composer", recursive: true);
        file_put_contents("$this->dir/vendor/composer/autoload_real.php", '<?php const BOOT = "composer";');
        file_put_contents("$this->dir/vendor/autoload.php", '<?php require __DIR__ . "/composer/autoload_real.php";');
        file_put_contents("$this->dir/boot.php", '<?php const BOOT = "own";');
        $expected = [['1', false, $this->dir, 'composer'], [false, '2', "$this->dir/vendor", 'own']];
        $this->assertSame($expected, $this->script(
            <<<'PHP'
            require 'vendor/autoload.php';
            function look() { return [getenv('OLD'), getenv('NEW'), getcwd(), BOOT]; }
            $before = done(go('look'));
            Thread::setBootstrap('boot.php');
            putenv('OLD');
            putenv('NEW=2');
            chdir('vendor');
            say($before, done(go('look')));
            PHP,
            ['OLD' => '1'],
        ));
    }

    public function testAWrongSignatureStopsATaskBeforeItIsUnserialized(): void
    {
        $this->assertSame([true, false, true], $this->script(<<<'PHP'
            use Wproto\Internal\Thread\{Interpreter, Parcel, Settings};
            class Wakes implements Runnable {
                public function __wakeup() { touch('woke'); }
                public function run(array $args): void {}
            }
            $command = (new Interpreter(fn () => Interpreter::describe(false)))->command('serve');
            $pool = new \Wproto\Pool($command, 1, env: [Parcel::SECRET => 'right']);
            $parcel = new Parcel(new Wakes(), [], '', false, null);
            $job = $pool->submit('wproto.task', $parcel->seal('wrong', new Settings([])));
            $job->wait();
            $seen = [str_contains($job->error()->getMessage(), 'another secret'), file_exists('woke')];
            $pool->call('wproto.task', $parcel->seal('right', new Settings([])));
            say(...$seen, ...[file_exists('woke')]);
            PHP));
    }

    public function testWithoutFfiEachTaskStillHasAFreshProcess(): void
    {
        file_put_contents("$this->dir/no-ffi.ini", 'ffi.enable=0');
        $this->assertSame([[1, 1, 1], 3], $this->script(<<<'PHP'
            function bump() { static $n = 0; return ++$n; }
            $all = [go('bump'), go('bump'), go('bump')];
            say(array_map(done(...), $all), count(array_unique(array_map(fn ($t) => $t->getPid(), $all))));
            PHP, ['PHP_INI_SCAN_DIR' => ":$this->dir"]));
    }

    public function testThreadsStartAgainAfterTheirPoolHasDied(): void
    {
        $this->assertSame(['crashed', 7], $this->script(<<<'PHP'
            function seven() { return 7; }
            function parentOf(int $pid) {
                return (int) explode(' ', strrchr(file_get_contents("/proc/$pid/stat"), ')'))[2];
            }
            $first = go('gate');
            posix_kill(parentOf(posix_getpgid($first->getPid())), 9);
            $first->join();
            say($first->getError()->status, done(go('seven')));
            PHP));
    }

    public function testAStartThatFailsThrows(): void
    {
        [$log, $binary] = $this->script(<<<'PHP'
            $t = new Thread(new Call('gate'));
            $log = refusal(fn () => $t->start(outputTarget: 'nowhere/task.log'));
            \Wproto\Pool::setBinary('/nowhere/wproto');
            say($log, refusal(fn () => $t->start(detached: true)));
            PHP);
        $this->assertStringContainsString('nowhere/task.log', $log);
        $this->assertStringContainsString('cannot find the wproto command', $binary);
    }
}
