<?php

declare(strict_types=1);

namespace Wproto\Internal\Isolation;

use Wproto\Internal\Wire\Failure;
use Wproto\Internal\Wire\Inbox;
use Wproto\Internal\Wire\Input;
use Wproto\Internal\Wire\Payload;
use Wproto\Internal\Wire\Protocol;
use Wproto\Internal\Wire\Reader;
use Wproto\Internal\Wire\Select;
use Wproto\Internal\Wire\Streams;
use Wproto\Internal\Wire\Writer;
use Wproto\Internal\Worker\Session;

/**
 * One end of the link between a parent and the fork that runs a job. The link carries the protocol's own messages.
 * The job's outcome is a reply with the id 0, which is held until the fork has ended.
 */
final class Fork
{
    private const RESULT = '{"jsonrpc":"2.0","id":0,"result":';
    private const ERROR = '{"jsonrpc":"2.0","id":0,"error":';
    /** The longest wait, in seconds, for a signal that lands just before it. */
    private const TICK = 0.1;
    private const SIGNALS = [
        'SIGHUP', 'SIGINT', 'SIGQUIT', 'SIGILL', 'SIGTRAP', 'SIGABRT', 'SIGBUS', 'SIGFPE', 'SIGKILL', 'SIGUSR1',
        'SIGSEGV', 'SIGUSR2', 'SIGPIPE', 'SIGALRM', 'SIGTERM', 'SIGXCPU', 'SIGXFSZ', 'SIGVTALRM', 'SIGPROF', 'SIGSYS',
    ];

    public readonly Reader $reader;
    public readonly Writer $writer;
    private readonly Outbox $outbox;
    private string $key = '';
    private string|Payload|Failure|null $outcome = null;
    private bool $cancelled = false;
    private bool $closed = false;

    /**
     * @param int $pid the fork's, or 0 in the fork itself
     * @param resource $stream
     */
    public function __construct(
        public readonly int $pid,
        mixed $stream,
        private readonly Session $session,
        private readonly Engine $engine,
    ) {
        \stream_set_read_buffer($stream, 0);
        \stream_set_timeout($stream, -1);
        $limits = $session->limits;
        $this->reader = new Reader(new Input($stream), 0, $session->controls);
        // An error cannot always be cut to a very low limit.
        $this->reader->setLimits(\max($limits->line, 4096), \PHP_INT_MAX);
        $this->writer = new Writer($stream, $limits, exposed: false);
        $this->outbox = new Outbox($stream);
        if ($pid === 0) {
            // The parent has to hold them too.
            $limits->blob = \min($limits->blob, $session->reader()->blobLimit() ?? $limits->blob);
        } else {
            \stream_set_blocking($stream, false);
        }
    }

    /** In the fork: hands the outcome to the parent. */
    public function report(string|Payload|Failure $outcome): void
    {
        $this->writer->reply('0', $outcome, null, false);
    }

    /**
     * In the parent: relays messages until the fork has ended and is reaped, and returns the job's outcome.
     *
     * @param string|null $key the job's id as JSON text
     */
    public function await(?string $key): string|Payload|Failure
    {
        $in = $this->session->reader();
        $controls = $this->session->controls;
        $this->key = $key ??= '';
        $controls->claim($key);
        // The fork has its own copy of what came before it.
        $controls->collect($key);
        $terminated = false;
        $status = 0;
        do {
            // @mago-expect analysis:redundant-logical-operation It misses that the loop changes this.
            if (!$terminated && $this->session->app->isTerminated()) {
                $terminated = true;
                $this->engine->kill($this->pid, \SIGTERM);
            }
            $news = $controls->hasCredit($key) || (!$this->cancelled && $controls->isCancelled($key));
            $news = $news || $in->hasEnded() || $controls->inbox()?->hasMail($key) || !$this->outbox->isEmpty();
            [$readable, $writable] = $this->wait($in, $news && !$this->closed);
            if ($writable) {
                $this->tell($key, $in->hasEnded());
            }
            if (\in_array($in->stream(), $readable, true)) {
                $in->fill(0.0);
                $in->sift();
            }
            $this->relay();
            // A descendant can keep the link open, so its end is only a hint.
            $gone = \pcntl_waitpid($this->pid, $status, $this->reader->hasEnded() ? 0 : \WNOHANG);
        } while ($gone === 0 || ($gone < 0 && \pcntl_get_last_error() === \PCNTL_EINTR));
        while ($this->relay()) {
            continue;
        }
        $outcome = $this->outcome;
        return $outcome === null || ($outcome instanceof Failure && $outcome->errorCode === Protocol::CRASHED)
            ? $this->crash((int) $status, $outcome)
            : $outcome;
    }

    /** @return array{array<array-key, mixed>, bool} the streams that can be read, and whether the link has room */
    private function wait(Reader $in, bool $toWrite): array
    {
        $read = $in->hasEnded() ? [$this->reader->stream()] : [$this->reader->stream(), $in->stream()];
        $write = $toWrite ? [$this->reader->stream()] : [];
        Select::wait($read, $write, self::TICK);
        return [$read, $write !== []];
    }

    /** Passes on the host's credit, cancellation and answers, and the end of its input. */
    private function tell(string $key, bool $ended): void
    {
        $controls = $this->session->controls;
        $bytes = \min($controls->collect($key), \PHP_INT_MAX);
        $head = '{"jsonrpc":"2.0","method":';
        if ($bytes > 0) {
            $this->outbox->add("$head\"rpc.credit\",\"params\":{\"id\":$key,\"bytes\":$bytes}}");
        }
        if (!$this->cancelled && $controls->isCancelled($key)) {
            $this->cancelled = true;
            $this->outbox->add("$head\"rpc.cancel\",\"params\":{\"id\":$key}}");
        }
        // After the cancellation, which may be the reason for a nested job's error.
        \array_map($this->outbox->add(...), $controls->inbox()?->collect($key) ?? []);
        $this->outbox->flush();
        if ($ended && $this->outbox->isEmpty()) {
            $this->closed = true;
            // The fork may be gone already.
            Streams::quietly(fn (): bool => \stream_socket_shutdown($this->reader->stream(), \STREAM_SHUT_WR));
        }
    }

    /** Reads the link once, and says whether anything came. A message that its end cut short is never taken. */
    private function relay(): bool
    {
        if (!$this->reader->fill(0.0) || $this->reader->hasEnded()) {
            return false;
        }
        $out = $this->session->writer();
        $lines = '';
        foreach ($this->reader->drain() as $message) {
            $line = $message instanceof Payload ? $message->json : $message;
            $id = $this->session->controls->inbox() === null ? null : Inbox::requestId($line ?? '');
            if ($id !== null) {
                // This also makes the next fork count on from here.
                $this->session->controls->inbox()?->expect($id, $this->key);
            }
            if ($line === null) {
                $this->outcome = $this->session->limits->refusal(\PHP_INT_MAX);
            } elseif (\str_starts_with($line, self::RESULT)) {
                $json = \substr($line, \strlen(self::RESULT), -1);
                $this->outcome = $message instanceof Payload ? new Payload($json, $message->blobs) : $json;
            } elseif (\str_starts_with($line, self::ERROR)) {
                $this->outcome = Failure::fromJson(\substr($line, \strlen(self::ERROR), -1));
            } elseif ($message instanceof Payload) {
                $out->send($lines);
                $lines = '';
                $out->message('', new Payload(\substr($line, 0, -1), $message->blobs), '');
            } elseif ($line !== '') {
                $lines .= "$line\n";
            }
        }
        if ($lines !== '') {
            $out->send($lines);
        }
        return true;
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
