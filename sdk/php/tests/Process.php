<?php

declare(strict_types=1);

namespace Wproto\Tests;

use PHPUnit\Framework\Assert;

/** A real worker process, seen from the host's side. */
final class Process
{
    public const STANDARD = __DIR__ . '/../../../conformance/workers/php/worker.php';
    public const UNRULY = __DIR__ . '/unruly.php';
    public const NO_FFI = ['-d', 'ffi.enable=0'];

    public $pipes = [];
    public $in;
    public $out;
    /** Lines on the wire that were not messages. */
    public $stray = '';
    private $process;
    private $stderr;
    private $tickets;
    private $buffer = '';

    public function __construct($script = self::STANDARD, $options = [], $socket = false, $args = [])
    {
        self::skipUnlessPossible($args);
        $this->stderr = tmpfile();
        $fifo = sys_get_temp_dir() . '/wproto-' . bin2hex(random_bytes(8));
        posix_mkfifo($fifo, 0600);
        $this->tickets = fopen($fifo, 'r+n');
        unlink($fifo);
        $this->process = proc_open([PHP_BINARY, ...$options, $script, ...$args], [
            $socket ? ['socket'] : ['pipe', 'r'],
            $socket ? ['socket'] : ['pipe', 'w'],
            $this->stderr,
            $this->tickets,
            ['pipe', 'r'],
            ['pipe', 'w'],
        ], $this->pipes);
        [$this->in, $this->out] = $this->pipes;
    }

    /** Skips the test if this PHP lacks an extension that a worker with these arguments needs. */
    public static function skipUnlessPossible($args)
    {
        foreach (in_array('isolate', $args, true) ? ['pcntl', 'ffi'] : [] as $name) {
            extension_loaded($name) || Assert::markTestSkipped("Extension $name is required.");
        }
    }

    public function __destruct()
    {
        if (proc_get_status($this->process)['running']) {
            proc_terminate($this->process, SIGKILL);
        }
    }

    public function initialize($capabilities = [], $params = [])
    {
        $inodes = [3 => $this->tickets] + $this->pipes;
        $reply = $this->call('rpc.initialize', $params + [
            'protocol' => 1,
            'capabilities' => $capabilities,
            'inodes' => array_map(fn ($pipe) => (string) fstat($pipe)['ino'], $inodes),
        ]);
        if (in_array('pipes', $reply['result']['capabilities'] ?? [], true)) {
            fclose($this->in);
            [$this->in, $this->out] = [$this->pipes[4], $this->pipes[5]];
        }
        return $reply;
    }

    public function tickets(...$ids)
    {
        fwrite($this->tickets, pack('J*', ...$ids));
    }

    public function write($text)
    {
        Assert::assertSame(strlen($text), fwrite($this->in, $text));
    }

    /** Params given as a string are sent as they are. */
    public function send($id, $method, $params = [])
    {
        $json = is_string($params) ? $params : json_encode($params);
        $this->write("{\"jsonrpc\":\"2.0\",\"id\":$id,\"method\":\"$method\",\"params\":$json}\n");
    }

    public function call($method, $params = [])
    {
        $this->send(1, $method, $params);
        return $this->reply();
    }

    public function reply()
    {
        return json_decode($this->line() ?? 'null', true, 2048, JSON_THROW_ON_ERROR);
    }

    /** The next reply's id, with its error code or its result. */
    public function brief()
    {
        $reply = $this->reply();
        return [$reply['id'], $reply['error']['code'] ?? $reply['result']];
    }

    /** The next message, or null at the end of the output. */
    public function line()
    {
        while (true) {
            while (!str_contains($this->buffer, "\n")) {
                $chunk = self::read($this->out);
                if ($chunk === '') {
                    return null;
                }
                $this->buffer .= $chunk;
            }
            [$line, $this->buffer] = explode("\n", $this->buffer, 2);
            if (preg_match('/^\[?\{"jsonrpc"/', $line)) {
                return $line;
            }
            $this->stray .= $line;
        }
    }

    /** The bytes that follow the last message. */
    public function bytes($size)
    {
        while (strlen($this->buffer) < $size) {
            $this->buffer .= $chunk = self::read($this->out);
            if ($chunk === '') {
                Assert::fail('the output ended within a blob');
            }
        }
        [$bytes, $this->buffer] = [substr($this->buffer, 0, $size), substr($this->buffer, $size)];
        return $bytes;
    }

    public static function read($stream)
    {
        stream_set_read_buffer($stream, 0);
        [$read, $none] = [[$stream], null];
        if (stream_select($read, $none, $none, 30) !== 1) {
            Assert::fail('the worker wrote nothing for 30 s');
        }
        return fread($stream, 1 << 20);
    }

    public function signal($signal)
    {
        proc_terminate($this->process, $signal);
    }

    /** Requires that no more replies come, and returns the exit status. */
    public function wait()
    {
        Assert::assertNull($this->line());
        while (($status = proc_get_status($this->process))['running']) {
            usleep(1000);
        }
        return $status['signaled'] ? -$status['termsig'] : $status['exitcode'];
    }

    public function finish()
    {
        fclose($this->in);
        return $this->wait();
    }

    public function stderr()
    {
        return file_get_contents(stream_get_meta_data($this->stderr)['uri']);
    }

    public function awaitStderr($text)
    {
        for ($end = time() + 30; !str_contains($this->stderr(), $text) && time() < $end;) {
            usleep(1000);
        }
        Assert::assertStringContainsString($text, $this->stderr());
    }
}
