<?php

declare(strict_types=1);

namespace Wproto\Internal\Worker;

use Wproto\Internal\Isolation\ForkRunner;
use Wproto\Internal\Isolation\Isolation;
use Wproto\Internal\Wire\Failure;
use Wproto\Internal\Wire\Input;
use Wproto\Internal\Wire\Parser;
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
    private readonly Parser $parser;
    private bool $hadRequest = false;
    /** Whether the start-up hooks have run. */
    private bool $started = false;
    /** While the application starts: the request that made it, which is told of a failure. */
    private ?Request $starter = null;

    public function __construct(
        private readonly Application $app,
        private readonly bool $isolate,
        private readonly int $slots,
    ) {
        $this->guard = new FatalGuard();
        $this->session = new Session($app, new Output($this->guard->check(...)));
        $this->runner = new Runner($this->session);
        $this->parser = new Parser($this->session->limits);
        $this->channel = new WireChannel($this->session, $this->runner);
        $app->setChannel($this->channel);
        $this->guard->arm($this->reportFatal(...), $this->reportExit(...));
    }

    public function serve(): never
    {
        $this->prepareProcess();
        $reader = $this->session->reader();
        $beforeSleep = function (): bool {
            $this->session->rest();
            return !$this->app->isTerminated();
        };
        $seconds = null;
        while ($this->slots === 1 || !$this->runner instanceof FiberRunner) {
            $messages = $reader->take($seconds, $beforeSleep);
            if ($messages) {
                $this->dispatch($messages);
                // A signal that lands just before a wait does not end it, so the first wait after a job is bounded.
                $seconds = 1.0;
            } elseif ($reader->hasEnded() || $this->app->isTerminated()) {
                $this->stop();
            } else {
                $this->session->title->show(null);
                $seconds = null;
            }
        }
        $this->runner->serve($this->stop(...));
    }

    private function stop(): never
    {
        $this->isolation?->end();
        $this->session->finish();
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
        $names = \implode(', ', \array_keys($this->app->methods())) ?: 'none';
        Streams::log("this is a worker, which reads JSON-RPC on stdin; Ctrl-D ends it\n"
            . "Methods: $names\nTo run a job: wproto call METHOD -- $command");
    }

    private function prepareProcess(): void
    {
        if (\stream_isatty($this->session->reader()->stream())) {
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
            $this->session->retire(null);
            $this->runner->terminate();
        }
    }

    /** @param list<string|Payload|null> $messages as the Reader gives them */
    private function dispatch(array $messages): void
    {
        $inbox = $this->session->controls->inbox();
        foreach ($messages as $message) {
            if ($inbox !== null && $inbox->lastId > 0 && $inbox->take($message)) {
                continue;
            }
            try {
                $parsed = \is_string($message) ? $this->parser->parse($message) : $this->parseWithBlobs($message);
            } catch (Failure $failure) {
                $this->reject($message, $failure);
                continue;
            }
            if (\is_array($parsed)) {
                \array_map($this->serveRequest(...), $parsed);
            } elseif ($parsed->ticketed && $this->started) {
                $this->runner->run($parsed);
            } elseif ($parsed->invalid === null || $inbox?->take($message) !== true) {
                // A worker that has sent no request looks for a stray reply only in what is no valid request.
                $this->serveRequest($parsed);
            }
            // The next job may need the room.
            unset($parsed);
        }
    }

    /**
     * @return Request|non-empty-list<Request>
     * @throws Failure
     */
    private function parseWithBlobs(?Payload $message): Request|array
    {
        $limit = $this->session->reader()->lineLimit();
        if ($message === null || \strlen($message->json) > $limit) {
            throw new Failure(Protocol::REQUEST_TOO_LARGE, "the request is over the line limit of $limit bytes");
        }
        return Parser::whole($message->json, $this->session->limits->depth, $message);
    }

    /** Answers a message that could not be parsed, unless it is blank. JSON that is only too deep keeps its id. */
    private function reject(string|Payload|null $message, Failure $failure): void
    {
        $pending = $this->parser->takePending();
        if ($pending !== null && $failure->errorCode === Protocol::REQUEST_TOO_LARGE) {
            $this->session->refuse($pending, $failure);
        } elseif (!\is_string($message) || \trim($message, " \t\r") !== '') {
            $this->session->reject($failure);
        }
    }

    private function serveRequest(Request $request): void
    {
        if ($request->invalid !== null) {
            $this->session->answer($request, $request->invalid);
        } elseif ($request->key === null && \str_starts_with($request->method, 'rpc.')) {
            $this->serveNotification($request);
        } elseif ($request->method === 'rpc.initialize') {
            $this->initialize($request);
        } else {
            if (!$this->started) {
                $this->startWithoutHandshake($request);
            }
            $this->runner->run($request);
        }
    }

    /** The job that it names came before it, and has been answered unless it is claimed. */
    private function serveNotification(Request $request): void
    {
        $target = $request->target() ?? '';
        if (!$this->session->controls->isClaimed($target)) {
            $this->session->controls->forget($target);
        }
        $this->session->answer($request, 'null');
    }

    private function startWithoutHandshake(Request $request): void
    {
        $this->hadRequest = true;
        if ($this->app->isTerminated()) {
            return;
        }
        if ($this->session->output->divert()) {
            $this->session->writer()->markPrivate();
        }
        $this->start($request, null, false);
    }

    private function initialize(Request $request): void
    {
        $session = $this->session;
        if ($this->hadRequest || $request->batch !== null) {
            $cause = 'invalid request: rpc.initialize must come first';
            $session->answer($request, new Failure(Protocol::INVALID_REQUEST, $cause));
            return;
        }
        $this->hadRequest = true;
        try {
            $handshake = new Handshake($request->params, $session->limits, $this->isolate);
        } catch (Failure $failure) {
            $this->quit($request, $failure, Protocol::EXIT_VIOLATION);
        }
        if (isset($request->losses['args'])) {
            $failure = Failure::lossy('args', $request->losses['args']->cause);
            $this->quit($request, Failure::startUp($failure), Protocol::EXIT_START_FAILED);
        }
        $capabilities = $handshake->capabilities;
        $session->useTickets($handshake->tickets);
        if ($handshake->pipes !== null || $session->output->divert()) {
            $session->writer()->markPrivate();
        }
        $this->channel->setLogRank($handshake->logRank);
        $this->start($request, $handshake->args, $capabilities['started']);
        $line = \min($session->limits->line, FatalGuard::affordableLine());
        $blob = \min($session->limits->blob, FatalGuard::affordableBlob());
        $session->answer($request, $handshake->result($this->app, $this->slots, $line, $blob));
        $this->channel->setCapabilities($capabilities);
        if ($capabilities['nested']) {
            $session->controls->openInbox();
        }
        $session->limits->refs = $capabilities['blobs'];
        $session->reader()->setLimits($line, $capabilities['blobs'] ? $blob : null);
        if ($handshake->pipes !== null) {
            $session->reader()->moveTo(new Input($handshake->pipes[0], owned: true), $handshake->bulk);
            $session->writer()->moveTo($handshake->pipes[1], $handshake->bulk);
        }
    }

    /** @param bool $announces whether the capability `started` is in effect */
    private function start(Request $request, mixed $args, bool $announces): void
    {
        $session = $this->session;
        $this->starter = $request;
        try {
            $this->isolation = $this->isolate ? new Isolation() : null;
            $this->app->start($args);
            if ($this->isolation !== null) {
                $this->runner = new ForkRunner($session, $this->isolation, $this->guard, $announces);
                $this->isolation->begin();
            } elseif ($this->slots > 1) {
                $dispatch = fn () => $this->dispatch($session->reader()->drain());
                $this->runner = new FiberRunner($session, $this->slots, $dispatch);
            }
            if (!$this->isolate && !$this->app->isThread()) {
                $session->startUpkeep();
            }
        } catch (\Throwable $error) {
            $this->quit($request, Failure::startUp($error), Protocol::EXIT_START_FAILED);
        }
        $this->parser->setShapes(\array_column($this->app->methods(), 'shaped', 'name'));
        $this->channel->setRunner($this->runner);
        $this->starter = null;
        $this->started = true;
    }

    private function quit(Request $request, Failure $failure, int $status): never
    {
        Streams::log($failure->getMessage());
        $this->session->output->restore();
        $this->session->abandon($request, $failure);
        FatalGuard::quit($status);
    }

    /** Only the host learns the exit status, so the crash is left for it to report, with the end of stderr. */
    private function reportExit(): void
    {
        $this->app->markExiting();
        $method = $this->runner->culprit();
        if (($this->starter === null && $method === null) || $this->app->isThread()) {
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
        $this->app->setInterruptible(false);
        $this->session->retire(null);
        if ($this->starter !== null) {
            $failure = new Failure(Protocol::START_FAILED, "start-up failed: $message", $data);
            $this->session->abandon($this->starter, $failure);
            return Protocol::EXIT_START_FAILED;
        }
        $failure = new Failure(Protocol::CRASHED, $message, $data);
        // Decoding can exhaust memory.
        $pending = $this->parser->takePending();
        if ($pending !== null) {
            $this->session->refuse($pending, $failure);
        }
        $this->runner->abandon($failure);
        return Protocol::EXIT_FATAL;
    }
}
