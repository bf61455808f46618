<?php

declare(strict_types=1);

namespace Wproto\Tests;

use PHPUnit\Framework\TestCase;
use Wproto\Internal\Isolation\Engine;

/**
 * Jobs that run in forks.
 *
 * @requires extension pcntl
 * @requires extension ffi
 */
final class IsolateTest extends TestCase
{
    private const FORKING = __DIR__ . '/forking.php';

    public function testAForkCleansUpOnlyWhatItMade()
    {
        $worker = new Process(self::FORKING, ['-d', 'memory_limit=32M']);
        $worker->initialize(['pipes']);
        $pid = $worker->call('end', ['return'])['result'];
        $this->assertFalse(posix_kill($pid, 0), 'the fork is reaped');
        $this->assertSame('[job shut down][own destructed]', $worker->stderr());
        foreach (['exit' => 3, 'kill' => 'SIGUSR2', 'fatal' => 70] as $how => $end) {
            ['code' => $code, 'message' => $message, 'data' => $data] = $worker->call('end', [$how])['error'];
            $this->assertSame([-32050, $end], [$code, $data['signal'] ?? $data['exit_code']]);
            $this->assertFalse(posix_kill($data['pid'], 0));
            $this->assertSame([1, 'reconnected', 'ping', true], $worker->call('state')['result']);
        }
        $this->assertStringContainsString('Allowed memory size', $message);
        $this->assertSame(0, $worker->finish());
        foreach (['[parent shut down]', '[global destructed]', '[replaced destructed]'] as $once) {
            $this->assertSame(1, substr_count($worker->stderr(), $once), $once);
        }
    }

    public function testAWatchedJobNamesItsFork()
    {
        $worker = new Process(args: ['isolate']);
        $this->assertSame(['started'], $worker->initialize(['started'])['result']['capabilities']);
        $worker->write('{"jsonrpc":"2.0","id":2,"method":"pid","meta":{"watch":true}}' . "\n");
        [$started, $reply] = [$worker->reply(), $worker->reply()];
        $this->assertSame('rpc.started', $started['method']);
        $this->assertSame(['id' => 2, 'pid' => $reply['result']], $started['params']);
        $this->assertIsInt($worker->call('pid')['result'], 'a job that is not watched sends only its reply');
        $this->assertSame([], (new Process())->initialize(['started'])['result']['capabilities']);
    }

    public function testForksDrawTheirOwnNumbers()
    {
        $worker = new Process(self::FORKING);
        foreach (array_map(null, $worker->call('draw')['result'], $worker->call('draw')['result']) as [$a, $b]) {
            $this->assertNotEquals($a, $b);
        }
    }

    public function testParentOutlivesSignalsAndRelaysCancellation()
    {
        $options = ['-d', 'memory_limit=16M', '-d', 'display_errors=stderr'];
        $worker = new Process(Process::UNRULY, $options, args: ['isolate']);
        $worker->initialize(['pipes', 'cancel']);
        $this->assertSame(70, $worker->call('hog', ['recursion'])['error']['data']['exit_code']);
        $worker->send(2, 'poll');
        $worker->awaitStderr('polling');
        array_map($worker->signal(...), [SIGINT, SIGHUP, SIGUSR1, SIGUSR2]);
        $worker->write('{"jsonrpc":"2.0","method":"rpc.cancel","params":{"id":2}}' . "\n");
        $this->assertSame([2, 'noticed'], $worker->brief());
    }

    public function testSigtermGivesTheStack()
    {
        foreach ([[], ['isolate']] as $args) {
            foreach (['spin', 'stall', 'doze'] as $method) {
                $worker = new Process(Process::UNRULY, args: $args);
                $worker->send(2, $method);
                $worker->awaitStderr('stalled');
                // Repeated, since a signal that lands just before sleep() does not end it.
                do {
                    $worker->signal(SIGTERM);
                    [$read, $none] = [[$worker->out], null];
                } while (!stream_select($read, $none, $none, 1));
                ['error' => $error, 'meta' => $meta] = $worker->reply();
                $this->assertSame([-32052, ['retire' => true]], [$error['code'], $meta]);
                $this->assertStringEndsWith('unruly.php', $error['data']['file']);
            }
        }
    }

    public function testTitleNamesTheMethod()
    {
        foreach ([[], ['isolate']] as $args) {
            $worker = new Process(Process::UNRULY, args: $args);
            $worker->call('say', ['']);
            $this->assertStringEndsWith(' [title]', $worker->call('title')['result']);
        }
    }

    public function testStartUpNamesAMissingExtension()
    {
        foreach (['pcntl' => ['-d', 'disable_functions=pcntl_fork'], 'FFI' => Process::NO_FFI] as $name => $options) {
            $worker = new Process(options: $options, args: ['isolate']);
            $error = $worker->initialize()['error'];
            $this->assertSame([-32041, 78], [$error['code'], $worker->wait()]);
            $this->assertStringContainsString($name, $error['message']);
        }
    }

    /**
     * Declarations that differ from this PHP's are what a PHP that has moved a field looks like.
     *
     * @dataProvider movedFields
     */
    public function testAMovedFieldIsRefused($right, $wrong, $named)
    {
        $this->expectExceptionMessage('isolate does not support this build of PHP ' . PHP_VERSION . ": $named");
        new Engine(str_replace($right, $wrong, Engine::DECLARATIONS));
    }

    public static function movedFields()
    {
        yield ['globals[300]', 'globals[20]', 'the exit status'];
        yield ['globals[300]', 'globals[150]', 'the table of objects'];
        yield ['top, size;', 'size, top;', 'the number of objects'];
        yield ['references, flags;', 'flags, references;', "an object's count of references"];
        yield ['references, flags;', 'references, other, flags;', "an object's set of flags"];
        // What is then taken for the list is null, a number or another pointer, and none may crash the proof.
        foreach (range(1, 24) as $words) {
            yield ['slot *slots;', "slot *slots; void *other[$words];", ''];
        }
        if (extension_loaded('random')) {
            yield ['*needs;', '*needs, *other;', 'the random extension'];
            yield ['*begin, *end;', '*begin;', 'the random extension'];
            yield ['*begin, *end;', '*begin, *end, *other;', 'the random extension'];
        }
    }

    public function testAProofIsNotMisledByEarlierOnes()
    {
        $refused = 0;
        $moves = iterator_to_array(self::movedFields());
        foreach ($moves as [$right, $wrong]) {
            try {
                new Engine(str_replace($right, $wrong, Engine::DECLARATIONS));
            } catch (\RuntimeException) {
                $refused++;
            }
            new Engine();
        }
        $this->assertCount($refused, $moves);
    }

    public function testTheProofHoldsInAnyHeapAndLeavesNoTrace()
    {
        $code = <<<'PHP'
            require $argv[1];
            // The list of objects doubles at 1,024, and is then full at some point of a proof.
            $held = array_map(fn () => new stdClass(), range(1, 950));
            for (; count($held) < 1050; $held[] = new stdClass()) {
                $cycle = new stdClass();
                $cycle->self = $cycle;
                new Wproto\Internal\Isolation\Engine();
            }
            // Many vacant slots, and no memory to fill them.
            ini_set('memory_limit', '32M');
            $held = array_map(fn () => new stdClass(), range(1, 200_000));
            $held = null;
            gc_mem_caches();
            $held = str_repeat('x', (26 << 20) - memory_get_usage(true));
            new Wproto\Internal\Isolation\Engine();
            echo json_encode([gc_enabled(), ini_get('memory_limit'), error_get_last()]);
            PHP;
        $command = array_map(escapeshellarg(...), [PHP_BINARY, '-r', $code, __DIR__ . '/../autoload.php']);
        exec(implode(' ', $command), $output, $status);
        $this->assertSame([0, ['[true,"32M",null]']], [$status, $output]);
    }
}
