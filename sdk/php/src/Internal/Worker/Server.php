<?php

declare(strict_types=1);

namespace Wproto\Internal\Worker;

use Wproto\Internal\Isolation\ForkRunner;
use Wproto\Internal\Isolation\Isolation;
use Wproto\Internal\Wire\Batch;
use Wproto\Internal\Wire\Failure;
use Wproto\Internal\Wire\Inbox;
use Wproto\Internal\Wire\Payload;
use Wproto\Internal\Wire\Protocol;
use Wproto\Internal\Wire\Request;
use Wproto\Internal\Wire\Streams;

/** Takes a worker from its handshake to its exit, and hands each job to a runner. */
final class Server
{
    private readonly Session $session;
    private readonly WireChannel $channel;
    private readonly FatalGuard $guard;
    private Runner $runner;
    private ?Isolation $isolation = null;
    /** Whether the application has started, and its jobs run one by one in this process. */
    private bool $direct = false;
    private bool $hadRequest = false;
    private bool $starting = false;

    public function __construct(
        private readonly Application $app,
        private readonly bool $isolate,
        private readonly int $slots,
    ) {
        $this->guard = new FatalGuard();
        $this->session = new Session($app, new Output($this->guard->check(...)));
        $this->runner = new Runner($this->session);
        $app->channel = $this->channel = new WireChannel($this->session, $this->runner);
        $this->guard->arm($this->reportFatal(...), $this->reportExit(...));
    }

    public function serve(): never
    {
        $this->prepareProcess();
        $app = $this->app;
        $reader = $this->session->reader;
        $busy = false;
        while ($this->slots === 1 || !$this->runner instanceof FiberRunner) {
            // A signal that lands just before a wait does not end it, so the first wait after a job is bounded.
            $busy = $this->dispatch($reader->take($app->terminated ? 0.0 : ($busy ? 1.0 : null)));
            $this->session->rest();
            if (!$busy) {
                $this->session->title->show(null);
                if ($reader->ended || $app->terminated) {
                    $this->stop();
                }
            }
        }
        $this->runner->serve($this->stop(...));
    }

    private function stop(): never
    {
        $this->isolation?->end();
        $this->session->upkeep?->makeLookDue();
        $this->session->rest();
        $error = $this->app->stop();
        if ($error !== null) {
            Streams::log("a shutdown hook failed: $error");
        }
        exit($error === null ? 0 : Protocol::EXIT_FATAL);
    }

    /** Tells someone who started the worker by hand how to call it. */
    private function introduce(): void
    {
        $command = 'php';
        foreach ($_SERVER['argv'] ?? ['SCRIPT'] as $word) {
            $plain = \preg_match('~^[\w./=:,+-]+$~D', $word) === 1;
            $command .= ' ' . ($plain ? $word : "'" . \str_replace("'", "'\\''", $word) . "'");
        }
        $names = $this->app->methods === [] ? 'none' : \implode(', ', \array_keys($this->app->methods));
        Streams::log("this is a worker, which reads JSON-RPC on stdin; Ctrl-D ends it\n"
            . "Methods: $names\nTo run a job: wproto call METHOD -- $command");
    }

    private function prepareProcess(): void
    {
        if (\stream_isatty($this->session->reader->stream)) {
            $this->introduce();
        }
        if (\function_exists('ini_set')) {
            // With any other setting, each result has to change it.
            \ini_set('serialize_precision', '-1');
        }
        if (\function_exists('pcntl_signal') && \function_exists('pcntl_async_signals')) {
            \pcntl_async_signals(true);
            \pcntl_signal(\SIGTERM, $this->terminate(...), false);
        }
        $this->session->output->restore();
    }

    private function terminate(): void
    {
        if (Forks::inChild()) {
            Forks::terminateChild();
        } else {
            $this->runner->terminate();
        }
    }

    /**
     * Says whether there were any lines.
     *
     * @param list<string|Payload|null> $lines
     */
    private function dispatch(array $lines): bool
    {
        $session = $this->session;
        foreach ($lines as $line) {
            if (!\is_string($line) || \strlen($line) > $session->reader->limit) {
                $this->serveAny($line);
            } elseif (!$this->direct || !HotPath::serve($session, $line)) {
                $this->serveAny($line);
            }
        }
        return $lines !== [];
    }

    private function serveAny(string|Payload|null $message): void
    {
        $session = $this->session;
        $inbox = $session->controls->inbox;
        if ($inbox !== null && $inbox->lastId > 0 && $inbox->take($message)) {
            return;
        }
        $line = $message instanceof Payload ? $message->json : $message;
        if ($line === null || \strlen($line) > $session->reader->limit) {
            $cause = "the request is over the line limit of {$session->reader->limit} bytes";
            $session->answer('null', new Failure(Protocol::REQUEST_TOO_LARGE, $cause));
            return;
        }
        if (\strspn($line, " \t\r") === \strlen($line)) {
            return;
        }
        try {
            $parsed = Request::parse($line, $session->limits->depth);
        } catch (Failure $failure) {
            // JSON that is only too deep keeps the id that the hot path read.
            $key = $failure->errorCode === Protocol::REQUEST_TOO_LARGE ? $session->key : null;
            $session->answer($key ?? 'null', $failure);
            return;
        }
        // A worker that has sent no request looks for a stray reply only here, which costs its jobs nothing.
        if (!\is_array($parsed) && $parsed->invalid !== null && $inbox !== null && $inbox->take($message)) {
            return;
        }
        $session->batch = \is_array($parsed) ? new Batch(\count($parsed)) : null;
        foreach (\is_array($parsed) ? $parsed : [$parsed] as $request) {
            $request->batch = $session->batch;
            if ($message instanceof Payload) {
                $request->attach($message);
            }
            $session->key = $request->key;
            $this->serveRequest($request);
        }
        $session->key = $session->batch = null;
    }

    private function serveRequest(Request $request): void
    {
        $session = $this->session;
        if ($request->invalid !== null) {
            $session->settle($request, $request->invalid);
        } elseif ($request->key === null && \str_starts_with($request->method, 'rpc.')) {
            // The job that it names came before it, and has been answered unless it is claimed.
            $target = $request->target() ?? '';
            if (!isset($session->controls->claimed[$target])) {
                $session->controls->forget($target);
            }
            $session->settle($request, 'null');
        } elseif ($request->method !== 'rpc.initialize') {
            $this->hadRequest = true;
            if (!$this->app->started && !$this->app->terminated) {
                $session->writer->exposed = !$session->output->divert();
                $this->start(null);
            }
            $this->runner->run($request);
        } elseif ($this->hadRequest || $request->batch !== null) {
            $cause = 'invalid request: rpc.initialize must come first';
            $session->settle($request, new Failure(Protocol::INVALID_REQUEST, $cause));
        } else {
            $this->hadRequest = true;
            $this->initialize($request);
        }
    }

    private function initialize(Request $request): void
    {
        $session = $this->session;
        try {
            $handshake = new Handshake($request->params, $session->limits, $this->isolate);
        } catch (Failure $failure) {
            $this->quit($failure, Protocol::EXIT_VIOLATION);
        }
        if (isset($request->lossy['args'])) {
            $failure = Failure::lossy('args', $request->lossy['args']);
            $this->quit(Failure::startUp($failure), Protocol::EXIT_START_FAILED);
        }
        $session->tickets = $handshake->tickets;
        $session->writer->exposed = $handshake->pipes === null && !$session->output->divert();
        $this->channel->logRank = $handshake->logRank;
        $this->start($handshake->args);
        $reader = $session->reader;
        $reader->limit = \min($session->limits->line, FatalGuard::affordableLine());
        $blob = \min($session->limits->blob, FatalGuard::affordableBlob());
        $session->settle($request, $handshake->result($this->app, $this->slots, $reader->limit, $blob));
        $this->channel->capabilities = $handshake->capabilities;
        $session->announces = $handshake->capabilities['started'];
        $session->controls->inbox = $handshake->capabilities['nested'] ? new Inbox() : null;
        $session->limits->refs = $handshake->capabilities['blobs'];
        $reader->blobLimit = $session->limits->refs ? $blob : null;
        if ($handshake->pipes !== null) {
            $reader->moveTo($handshake->pipes[0]);
            $session->writer->stream = $handshake->pipes[1];
            $reader->bulk = $session->writer->bulk = $handshake->bulk;
        }
    }

    private function start(mixed $args): void
    {
        $session = $this->session;
        $this->starting = true;
        try {
            $this->isolation = $this->isolate ? new Isolation() : null;
            $this->app->start($args);
            if ($this->isolation !== null) {
                $this->runner = new ForkRunner($session, $this->isolation, $this->guard);
                $this->isolation->begin();
            } elseif ($this->slots > 1) {
                $dispatch = fn (): bool => $this->dispatch($session->reader->drain());
                $this->runner = new FiberRunner($session, $this->slots, $dispatch);
            } else {
                $this->direct = true;
            }
            $session->upkeep = $this->isolate || $this->app->isThread() ? null : new Upkeep();
        } catch (\Throwable $error) {
            $this->quit(Failure::startUp($error), Protocol::EXIT_START_FAILED);
        }
        $this->channel->runner = $this->runner;
        $this->starting = false;
    }

    private function quit(Failure $failure, int $status): never
    {
        Streams::log($failure->getMessage());
        $this->session->output->restore();
        $this->runner->abandon($failure);
        FatalGuard::quit($status);
    }

    /** Only the host learns the exit status, so the crash is left for it to report, with the end of stderr. */
    private function reportExit(): void
    {
        $this->app->interruptible = false;
        $this->app->exiting = true;
        $method = $this->runner->culprit();
        if ((!$this->starting && $method === null) || $this->app->isThread()) {
            return;
        }
        $message = $this->session->describeExit($method === null ? 'a start-up hook' : "method $method");
        Streams::log($message);
        // PHP may now wait for that child, and the job must not.
        if (Streams::hasChildPipe()) {
            $this->reportFatal($message, []);
        }
    }

    /** @param array<string, mixed> $data */
    private function reportFatal(string $message, array $data): int
    {
        $this->app->interruptible = false;
        $this->session->writer->retiring = true;
        $this->runner->abandon($this->starting
            ? new Failure(Protocol::START_FAILED, "start-up failed: $message", $data)
            : new Failure(Protocol::CRASHED, $message, $data));
        return $this->starting ? Protocol::EXIT_START_FAILED : Protocol::EXIT_FATAL;
    }
}
