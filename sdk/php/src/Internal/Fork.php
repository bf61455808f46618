<?php

declare(strict_types=1);

namespace Wproto\Internal;

/**
 * One end of the link between a parent and the fork that runs a job. The link carries whole messages, one a line, and
 * the job's outcome, which is marked by its first byte and held until the fork has ended.
 */
final class Fork
{
    private const RESULT = '=';
    private const ERROR = '!';
    /** The longest wait, in microseconds, for a signal that lands just before it. */
    private const TICK = 100_000;
    private const SIGNALS = [
        'SIGHUP', 'SIGINT', 'SIGQUIT', 'SIGILL', 'SIGTRAP', 'SIGABRT', 'SIGBUS', 'SIGFPE', 'SIGKILL', 'SIGUSR1',
        'SIGSEGV', 'SIGUSR2', 'SIGPIPE', 'SIGALRM', 'SIGTERM', 'SIGXCPU', 'SIGXFSZ', 'SIGVTALRM', 'SIGPROF', 'SIGSYS',
    ];

    public readonly Reader $reader;
    public readonly Writer $writer;
    private string|Failure|null $outcome = null;

    /**
     * @param int $pid the fork's, or 0 in the fork itself
     * @param resource $stream
     */
    public function __construct(public readonly int $pid, mixed $stream, int $limit, private readonly Engine $engine)
    {
        \stream_set_read_buffer($stream, 0);
        \stream_set_timeout($stream, -1);
        // An error cannot always be cut to a very low limit.
        $this->reader = new Reader($stream, \max($limit, 4096));
        $this->writer = new Writer($stream);
    }

    /** In the fork: hands the outcome to the parent. */
    public function report(string|Failure $outcome, Writer $wire): void
    {
        $this->writer->send(\is_string($outcome)
            ? self::RESULT . "$outcome\n"
            : self::ERROR . $outcome->toJson($wire->lineLimit - 1, $wire->depthLimit) . "\n");
    }

    /**
     * In the parent: relays messages until the fork has ended and is reaped, and returns the job's outcome.
     *
     * @param string|null $key the job's id as JSON text
     */
    public function await(?string $key, Reader $in, Writer $out, Application $app): string|Failure
    {
        $cancelled = $terminated = false;
        $status = 0;
        do {
            if (!$terminated && $app->terminated) {
                $terminated = true;
                $this->engine->kill($this->pid, \SIGTERM);
            }
            if (!$cancelled && $key !== null && isset($in->cancels[$key])) {
                $cancelled = true;
                $cancel = "{\"jsonrpc\":\"2.0\",\"method\":\"rpc.cancel\",\"params\":{\"id\":$key}}\n";
                // The fork may be gone already.
                Streams::quietly(fn (): mixed => \fwrite($this->reader->stream, $cancel));
            }
            if (\in_array($in->stream, $this->wait($in), true)) {
                $in->fill(0.0);
            }
            $this->relay($out);
            // A descendant can keep the link open, so its end is only a hint.
            $gone = \pcntl_waitpid($this->pid, $status, $this->reader->ended ? 0 : \WNOHANG);
        } while ($gone === 0 || ($gone < 0 && \pcntl_get_last_error() === \PCNTL_EINTR));
        $this->relay($out);
        $outcome = $this->outcome;
        return $outcome === null || ($outcome instanceof Failure && $outcome->errorCode === Protocol::CRASHED)
            ? $this->crash((int) $status, $outcome)
            : $outcome;
    }

    /** @return array<array-key, mixed> the streams that can be read */
    private function wait(Reader $in): array
    {
        $read = $in->ended ? [$this->reader->stream] : [$this->reader->stream, $in->stream];
        return Streams::quietly(static function () use ($read): array {
            $none = null;
            return \stream_select($read, $none, $none, 0, self::TICK) ? $read : [];
        });
    }

    private function relay(Writer $out): void
    {
        // A line that the end of the link cut short is never taken.
        while ($this->reader->fill(0.0) && !$this->reader->ended) {
            foreach ($this->reader->drain() as $line) {
                if ($line === null) {
                    $this->outcome = $out->tooLarge();
                } elseif (\str_starts_with($line, self::RESULT)) {
                    $this->outcome = \substr($line, 1);
                } elseif (\str_starts_with($line, self::ERROR)) {
                    $this->outcome = Failure::fromJson(\substr($line, 1));
                } elseif ($line !== '') {
                    $out->send("$line\n");
                }
            }
        }
    }

    private function crash(int $status, ?Failure $fatal): Failure
    {
        if (\pcntl_wifsignaled($status)) {
            $number = (int) \pcntl_wtermsig($status);
            $names = \array_filter(self::SIGNALS, static fn (string $name): bool => \constant($name) === $number);
            $end = ['signal' => \array_pop($names) ?? "signal $number"];
            $how = "was killed by {$end['signal']}";
        } else {
            $end = ['exit_code' => (int) \pcntl_wexitstatus($status)];
            $how = "exited with status {$end['exit_code']}";
        }
        $message = $fatal?->getMessage() ?? "the job's process $how";
        return new Failure(Protocol::CRASHED, $message, ['pid' => $this->pid] + $end + ($fatal->data ?? []));
    }
}
