<?php

declare(strict_types=1);

namespace Wproto\Tests;

/** A task runs the closure that it was given, or start() refuses it. */
final class ThreadClosureTest extends ThreadCase
{
    private const APPLY = <<<'PHP'
        function apply($f, ...$with) { return $f(...$with); }
        function far($f, ...$with) {
            try { return done(go('apply', $f, ...$with)); } catch (ThreadException $e) { return $e->getMessage(); }
        }

        PHP;

    public function testClosuresOnOneLine(): void
    {
        [$twins, $distinct, $nested, $same] = $this->script(self::APPLY . <<<'PHP'
            [$a, $b] = ['a', 'b'];
            $twins = [fn () => 'A', fn () => 'B'];
            $distinct = [fn ($x) => 1, fn ($y) => 2, static fn ($x) => 3, fn ($x): int => 4, fn () => $a, fn () => $b];
            $outer = fn ($n) => fn ($m) => $n . $m;
            $same = [fn () => 5, fn () => 5];
            say(
                array_map(far(...), $twins),
                array_map(fn ($f) => far($f, 0), $distinct),
                far($outer('n'), 'm'),
                far($same[1]),
            );
            PHP);
        foreach ($twins as $refusal) {
            $this->assertMatchesRegularExpression('/^\$task->with\[0] is one of several .*php:20: .* own$/', $refusal);
        }
        $this->assertSame([[1, 2, 3, 4, 'a', 'b'], 'nm', 5], [$distinct, $nested, $same]);
    }

    public function testAClosureThatALibrarySerializesTravelsToo(): void
    {
        $this->assertSame([42], $this->script(self::APPLY . <<<'PHP'
            require_once $library = stream_resolve_include_path('Laravel/SerializableClosure/autoload.php');
            Thread::setBootstrap($library);
            say(far(new \Laravel\SerializableClosure\SerializableClosure(fn ($n) => 2 * $n), 21));
            PHP));
    }

    public function testClosuresGiveWhatTheyGiveInTheScript(): void
    {
        [$here, $there] = $this->script(self::APPLY . <<<'PHP'
            use ArrayObject as Bag;
            const ON = 'on', OFF = 'off';
            class Base {
                const NAME = 'base';
                private $secret = 's';
                public function who() { return 'base'; }
                private function hidden() { return $this->secret; }
                public static function called() { return static::class; }
                public function __call($name, $with) { return "magic $name"; }
                public static function __callStatic($name, $with) { return static::class . " $name"; }
                public function closures() {
                    return [
                        fn () => $this->secret,
                        fn () => self::hidden(),
                        fn () => static::NAME . self::NAME . __CLASS__,
                        $this->hidden(...),
                    ];
                }
            }
            class Heir extends Base {
                const NAME = 'heir';
                public function who() { return 'heir'; }
                public function above() { return [parent::who(...), fn () => parent::who()]; }
            }
            trait Named { public function names() { return fn () => [__CLASS__, __TRAIT__]; } }
            class Busy {
                use Named;
                const N = 4;
                public static function name() { return fn () => __CLASS__ . __TRAIT__; }
                public $file = STDIN;
                public function light() { return fn () => self::N; }
            }
            function seven() { return 7; }
            $heir = new Heir();
            $factorial = function ($n = 5) use (&$factorial) { return $n < 2 ? 1 : $n * $factorial($n - 1); };
            $count = 0;
            $bump = function () use (&$count) { $count++; };
            $read = function () use (&$count) { return $count; };
            $box = new \stdClass();
            $box->self = fn () => $box->self instanceof \Closure;
            $all = [
                fn () => count(new Bag([1])) ? ON : OFF,
                fn () => false ? fn (): ?int => 1 : str_pad(string: 'x', length: 2),
                fn () => (new class implements \Countable, \Stringable {
                    public function count(): int { return 3; }
                    public function __toString(): string { return "{$this->count()},"; }
                })->__toString(),
                fn () => match (true) { default => __LINE__ . __FILE__ . __NAMESPACE__ },
                #[Pure] static
                function () { try { return strlen(1); } catch (\TypeError) { return 'strict'; } },
                $factorial,
                function () use ($bump, $read) { $bump(); return $read(); },
                $box->self,
                (new Busy())->light(), (new Busy())->names(), Busy::name()->bindTo(null, Base::class),
                seven(...), pi(...), $heir->who(...), $heir->hidden(...), Heir::called(...), Heir::absent(...),
                (new Bag([1, 2]))->count(...), \DateTime::getLastErrors(...),
                ...$heir->closures(), ...$heir->above(),
            ];
            $there = array_map(far(...), $all);
            say(array_map(apply(...), $all), $there);
            PHP);
        $this->assertCount(25, $here);
        if (PHP_VERSION_ID < 80111) {
            $refusal = 'is a static method, and this PHP does not tell of which class: wrap it in a closure';
            $here[15] = $here[16] = "\$task->with[0] $refusal";
        }
        $this->assertSame($here, $there);
    }

    public function testAClosureThatATaskMakesCanStartAThread(): void
    {
        $this->assertSame([12], $this->script(self::APPLY . <<<'PHP'
            say(far(function (int $a) {
                return far(fn (int $b) => $a * $b, 4);
            }, 3));
            PHP));
    }

    public function testWhatWouldRunOtherCodeIsRefused(): void
    {
        file_put_contents("$this->dir/edited.php", '<?php return fn ($a) => 1;');
        file_put_contents("$this->dir/broken.php", '<?php return fn ($a) => 1;');
        file_put_contents("$this->dir/twice.php", '<?php if (1) { function f() { 1; } } else { function f() { 2; } }');
        [$evaluated, $edited, $broken, $twice, $late] = $this->script(self::APPLY . <<<'PHP'
            class Base { public static function make() { return static fn () => static::class; } }
            class Heir extends Base {}
            [$edited, $broken] = [require 'edited.php', require 'broken.php', require 'twice.php'];
            file_put_contents('edited.php', '<?php return fn ($b) => 2;');
            file_put_contents('broken.php', '<?php return fn (');
            say(far(eval('return fn () => 1;')), far($edited), far($broken), far(\f(...)), far(Heir::make()));
            PHP);
        $this->assertStringContainsString('it is in no file', $evaluated);
        $this->assertStringContainsString('edited.php:1: it is in no file, or that has changed', $edited);
        $this->assertStringContainsString('broken.php has changed since PHP loaded it', $broken);
        $this->assertStringContainsString('f() is declared twice at', $twice);
        $this->assertStringContainsString('uses static for a subclass', $late);
    }

    public function testAStaticVariableIsNotReset(): void
    {
        $refusal = '$task->with[0] is a closure whose static $n would be reset: capture it with use (&$n)';
        $this->assertSame([3, 3, $refusal], $this->script(self::APPLY . <<<'PHP'
            class Counter {
                private const FIRST = 1;
                public function make($step) {
                    return function () use ($step) { static $n = self::FIRST, $seen = []; return $n += $step; };
                }
            }
            $count = (new Counter())->make(2);
            say(far($count), $count(), far($count));
            PHP));
    }

    public function testAnIteratorKeepsItsPosition(): void
    {
        $this->assertSame([[1, 2, null], [1, 2, null]], $this->script(self::APPLY . <<<'PHP'
            function currents($all) { return array_map(fn ($one) => $one->current(), $all); }
            $all = [new \ArrayIterator([1]), (new \ArrayObject(['a' => 1, 2]))->getIterator(), new \ArrayIterator([1])];
            $all[1]->next();
            $all[2]->next();
            say(done(go('currents', $all)), far(fn () => currents($all)));
            PHP));
    }

    public function testATaskThatStartsItself(): void
    {
        $refusal = 'threads nest at most 8 deep: does a task start itself?';
        $this->assertSame([[8, $refusal]], $this->script(<<<'PHP'
            function again(int $n) {
                try { return $n < 10 ? done(go('again', $n + 1)) : 'no limit'; }
                catch (ThreadException $e) { return [$n, $e->getMessage()]; }
            }
            say(again(0));
            PHP));
    }

    public function testAChangeOfDirectoryToAnotherFileWithTheScriptsName(): void
    {
        mkdir("$this->dir/other");
        file_put_contents("$this->dir/other/main.php", '<?php namespace App; function which() { return "other"; }');
        $this->assertSame(['own'], $this->script(<<<'PHP'
            function which() { return 'own'; }
            chdir('other');
            say(done(go('which')));
            PHP));
    }

    public function testAnObjectBesideAClosureIsSetUpOnce(): void
    {
        $plain = <<<'PHP'
            class Counted { public readonly int $n; public function __construct() { $this->n = 2; } }
            $other = new Counted();
            PHP;
        $hookedAndLazy = <<<'PHP'
            class Counted { public int $n = 0 { set => $value + 1; } public function __construct() { $this->n = 1; } }
            $other = (new \ReflectionClass(Counted::class))->newLazyGhost(fn ($ghost) => $ghost->__construct());
            PHP;
        $this->assertSame([[2, 2]], $this->script(self::APPLY . (PHP_VERSION_ID < 80400 ? $plain : $hookedAndLazy) . '
            say(far(fn ($a, $b) => [$a->n, $b->n], new Counted(), $other));'));
    }
}
