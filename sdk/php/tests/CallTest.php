<?php

declare(strict_types=1);

namespace Wproto\Tests;

use PHPUnit\Framework\TestCase;
use Wproto\Exception\JobException;
use Wproto\Job;
use Wproto\Worker;

final class CallTest extends TestCase
{
    public static function bindings()
    {
        $rest = fn (string $glue = '+', int ...$n) => implode($glue, $n);
        return [
            'by name' => [fn (int $a, int $b) => $a - $b, ['b' => 1, 'a' => 3], 2],
            'defaults' => [fn (int $a = 5, int $b = 1) => $a - $b, ['b' => 2], 3],
            'null is not absent' => [fn (?int $a = 5) => $a, [null], null],
            'int to float' => [fn (float $a) => $a, [2], 2.0],
            'whole float to int' => [fn (int|string $a) => $a, [1999.0], 1999],
            'enum' => [fn (Size $size) => $size->name, ['l'], 'Large'],
            'variadic by position' => [$rest, ['-', 1, 2.0], '1-2'],
            'variadic by name' => [$rest, ['n' => [1, 2]], '1+2'],
            'job' => [fn (int $a, Job $job, int $b) => [$a, $job->method, $b], [1, 2], [1, 'm', 2]],
            'shapes' => [
                fn (array $a, $b) => [gettype($a[0]), gettype($b[0])],
                [[['k' => 1]], [['k' => 1]]],
                ['array', 'object'],
            ],
            'empty objects' => [fn () => [new \stdClass(), new \ArrayObject(), '{}'], [], [[], [], '{}']],
        ];
    }

    /** @dataProvider bindings */
    public function testBinding($handler, $params, $result)
    {
        $this->assertSame($result, (new Worker())->handle('m', $handler)->call('m', $params));
    }

    public static function failures()
    {
        $int = fn (int $a) => $a;
        $secretive = new class {
            private $state = 1;
        };
        return [
            [$int, [], -32602, 'a is missing'],
            [$int, ['a' => 1, 'z' => 1], -32602, 'z is not a parameter'],
            [$int, (object) [1], -32602, 'a is missing'],
            [$int, [1, 2], -32602, 'at most 1, got 2'],
            [$int, ['1'], -32602, 'a must be int'],
            [$int, [1.5], -32602, 'a must be int'],
            [$int, [1e19], -32602, 'a must be int'],
            [$int, [null], -32602, 'a must be int'],
            [fn (Size $size) => 1, ['m'], -32602, '("s", "l")'],
            [fn () => $int('x'), [], -32000, 'must be of type int'],
            [fn () => throw new \RuntimeException('plain', 404), [], -32000, 'plain'],
            [fn () => throw new JobException('own', 404), [], 404, 'own'],
            [fn () => ['a' => [$secretive]], [], -32044, 'which is not public'],
            [fn () => $int, [], -32044, 'Closure'],
            [fn () => [(fn () => yield 1)()], [], -32044, 'Generator'],
        ];
    }

    /** @dataProvider failures */
    public function testFailure($handler, $params, $code, $message)
    {
        $this->expectExceptionObject(new JobException($message, $code));
        (new Worker())->handle('m', $handler)->call('m', $params);
    }

    public function testHooks()
    {
        $log = new \ArrayObject();
        $worker = (new Worker())
            ->onStart(fn (array $args) => $log[] = $args['dsn'])
            ->beforeJob(fn (Job $job) => $job->tag === 'bad' ? throw new \Exception('no tenant') : $log[] = 'before')
            ->afterJob(fn (Job $job) => $log[] = "after $job->tag")
            ->handle('m', fn () => $log[] = 'handler');
        $worker->call('m', meta: ['tag' => 'good'], args: ['dsn' => 'start']);
        try {
            $worker->call('m', meta: ['tag' => 'bad']);
        } catch (JobException $error) {
            $log[] = $error->getMessage();
        }
        $this->assertSame(['start', 'before', 'handler', 'after good', 'after bad', 'no tenant'], (array) $log);
    }

    public function testRefusesAParameterThatNothingFits()
    {
        $this->expectExceptionMessage('no JSON value fits DateTime $when');
        (new Worker())->handle('m', fn (\DateTime $when) => 1);
    }
}
