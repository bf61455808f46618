<?php

declare(strict_types=1);

namespace Wproto\Internal;

/** Serves an application on the wire, one job at a time. */
final class Server
{
    /** The start of a job as our host writes it, up to its params. */
    private const HEAD = '/^\{"jsonrpc":"2\.0","id":([1-9]\d{0,17}),"method":"([\w.\/:-]++)"'
        . '(?:,"params":(?=[\[{])|(?=\}$|,"meta":\{))/';

    private Reader $reader;
    private readonly Writer $writer;
    private readonly Output $output;
    private readonly FatalGuard $guard;
    private readonly string $command;
    /** @var array<array-key, string> the process title for each method; empty if titles cannot be set */
    private array $titles = [];
    private ?Isolation $isolation = null;
    /** Whether the application has started, and its jobs run in this process. */
    private bool $direct = false;
    /** The method in the process title. */
    private ?Method $shown = null;
    private ?Tickets $tickets = null;
    /** The id, as JSON text, of the request that is owed a reply. */
    private ?string $key = null;
    private bool $hadRequest = false;
    private bool $starting = false;

    public function __construct(private readonly Application $app, private readonly bool $isolate)
    {
        $in = Streams::open(0, 'r');
        $out = Streams::open(1, 'w');
        if ($in === null || $out === null) {
            throw new \LogicException('a wproto worker needs the PHP command line, with stdin and stdout open');
        }
        $this->reader = new Reader($in, \min(Protocol::DEFAULT_LINE, FatalGuard::affordableLine()));
        $this->writer = new Writer($out);
        $this->guard = new FatalGuard();
        $this->guard->arm($this->reportFatal(...));
        $this->output = new Output($this->guard->check(...));
        $this->command = \implode(' ', [\basename(\PHP_BINARY), ...($_SERVER['argv'] ?? [])]);
    }

    /** Returns the exit status. */
    public function serve(): int
    {
        $this->prepareProcess();
        $app = $this->app;
        $reader = $this->reader;
        $lines = [];
        while (true) {
            // A signal that lands just before a wait does not end it, so the first wait after a job is bounded.
            $lines = $reader->take($app->terminated ? 0.0 : ($lines ? 1.0 : null));
            foreach ($lines as $line) {
                if ($line === null || \strlen($line) > $reader->limit) {
                    $message = "the request is over the line limit of $reader->limit bytes";
                    $this->writer->error('null', new Failure(Protocol::REQUEST_TOO_LARGE, $message));
                } elseif (!$this->serveUsual($line)) {
                    $this->serveAny($line);
                }
            }
            if (!$lines) {
                $this->show(null);
                if ($reader->ended || $app->terminated) {
                    break;
                }
            }
        }
        $this->isolation?->end();
        $error = $app->stop();
        if ($error !== null) {
            Streams::log("a shutdown hook failed: $error");
        }
        return $error === null ? 0 : Protocol::EXIT_FATAL;
    }

    private function prepareProcess(): void
    {
        if (\stream_isatty($this->reader->stream)) {
            Streams::log('this is a worker, which reads JSON-RPC; try: wproto call METHOD -- php SCRIPT');
        }
        if (\function_exists('ini_set')) {
            // Any other setting changes floats on their way out.
            \ini_set('serialize_precision', '-1');
        }
        if (\function_exists('pcntl_signal') && \function_exists('pcntl_async_signals')) {
            \pcntl_async_signals(true);
            \pcntl_signal(\SIGTERM, fn () => $this->app->terminate(), false);
        }
        $this->app->awaitCancel = $this->awaitCancel(...);
        $this->output->restore();
    }

    /**
     * The hot path: a job in the host's usual form, of which only the params are decoded, straight to the shape that
     * the handler wants. Returns false, having run nothing, for any other line.
     */
    private function serveUsual(string $line): bool
    {
        $app = $this->app;
        $head = [];
        if (!\preg_match(self::HEAD, $line, $head) || $line[-1] !== '}') {
            return false;
        }
        [$prefix, $key, $name] = $head;
        $method = $app->methods[$name] ?? null;
        $id = (int) $key;
        if ($method === null || !$this->direct || $app->terminated || $this->writer->retiring) {
            return false;
        }
        if ($this->tickets?->take($id) === false) {
            $this->writer->error($key, new Failure(Protocol::NOT_STARTED, 'not started'));
            return true;
        }
        if ($method !== $this->shown && isset($this->titles[$name])) {
            // show(), without the cost of a call.
            $this->shown = $method;
            \cli_set_process_title($this->titles[$name]);
        }
        // Set before decoding, which can exhaust memory.
        $this->key = $key;
        $text = \substr($line, \strlen($prefix), -1);
        $meta = [];
        // The first search is the quicker, since it starts with a rarer byte.
        if (\str_contains($text, 'meta":{') && ($at = \strrpos($text, ',"meta":{')) !== false) {
            // If both halves are JSON, this is the request's meta and not a member of its params.
            $last = \json_decode(\substr($text, $at + \strlen(',"meta":')), true);
            if (\is_array($last)) {
                $meta = $last;
                $text = \substr($text, 0, $at);
            }
        }
        $depth = $this->writer->depthLimit;
        $shaped = $method->shaped;
        $params = $text === '' ? [] : \json_decode($text, !$shaped, $depth + 1);
        if ($params === null || Json::isRisky($text)) {
            return false;
        }
        try {
            $outcome = $app->run($method, $id, (array) $params, ($text[0] ?? '') === '{', $shaped, $meta, $depth);
        } catch (\Throwable $error) {
            $outcome = Failure::of($error, $this->isCancelled());
        }
        $this->answer($outcome);
        return true;
    }

    private function serveAny(string $line): void
    {
        if (\strspn($line, " \t\r") === \strlen($line)) {
            return;
        }
        try {
            $parsed = Request::parse($line, $this->writer->depthLimit);
        } catch (Failure $failure) {
            // JSON that is only too deep keeps the id that the hot path read.
            $this->key = $failure->errorCode === Protocol::REQUEST_TOO_LARGE ? $this->key ?? 'null' : 'null';
            $this->answer($failure);
            return;
        }
        if ($parsed instanceof Request) {
            $this->serveRequest($parsed, false);
            return;
        }
        $this->writer->beginBatch();
        foreach ($parsed as $request) {
            $this->serveRequest($request, true);
        }
        $this->writer->endBatch();
    }

    private function serveRequest(Request $request, bool $batched): void
    {
        $this->key = $request->key;
        if ($request->invalid !== null) {
            $this->answer($request->invalid);
        } elseif ($request->key === null && \str_starts_with($request->method, 'rpc.')) {
            // The job that a cancellation names came before it, and so has been answered.
            unset($this->reader->cancels[$request->cancels() ?? '']);
        } elseif ($request->method !== 'rpc.initialize') {
            $this->hadRequest = true;
            $this->answer($this->runJob($request));
        } elseif ($this->hadRequest || $batched) {
            $this->answer(new Failure(Protocol::INVALID_REQUEST, 'invalid request: rpc.initialize must come first'));
        } else {
            $this->hadRequest = true;
            $this->initialize($request);
        }
    }

    private function runJob(Request $request): string|Failure
    {
        $id = $request->id;
        $needsTicket = \is_int($id) && $id > 0 && !\str_starts_with($request->method, 'rpc.');
        $stopping = $this->writer->retiring || $this->app->terminated;
        if ($stopping || ($needsTicket && $this->tickets?->take($id) === false)) {
            return new Failure(Protocol::NOT_STARTED, 'not started');
        }
        if (!$this->app->started) {
            $this->writer->exposed = !$this->output->divert();
            $this->start(null);
        }
        try {
            $fork = $this->isolation?->fork($this->writer->lineLimit);
        } catch (Failure $failure) {
            return $failure;
        }
        if ($fork === null) {
            return $this->runHere($request, []);
        }
        if ($fork->pid === 0) {
            $this->runAsFork($request, $fork);
        }
        return $fork->await($this->key, $this->reader, $this->writer, $this->app);
    }

    /** @param list<\Closure> $hooks to run first */
    private function runHere(Request $request, array $hooks): string|Failure
    {
        $this->show($this->app->methods[$request->method] ?? null);
        try {
            foreach ($hooks as $hook) {
                $hook();
            }
            return $request->run($this->app, $this->writer->depthLimit);
        } catch (\Throwable $error) {
            return Failure::of($error, $this->isCancelled());
        }
    }

    private function runAsFork(Request $request, Fork $fork): never
    {
        $fork->reader->cancels = $this->reader->cancels;
        $this->reader = $fork->reader;
        $this->guard->arm(function (string $message, array $data) use ($fork): int {
            $this->app->interruptible = false;
            $fork->report(new Failure(Protocol::CRASHED, $message, $data), $this->writer);
            return Protocol::EXIT_FATAL;
        });
        $pid = \getmypid();
        $outcome = $this->runHere($request, $this->app->afterFork);
        if ($this->app->spoiled !== null) {
            Streams::log("an after-job hook failed: {$this->app->spoiled}");
        }
        // A process that the handler forked does not own the link.
        if (\getmypid() === $pid) {
            $fork->report($outcome, $this->writer);
        }
        exit(0);
    }

    /** Puts a method, or none, in the process title. */
    private function show(?Method $method): void
    {
        if ($method !== $this->shown && $this->titles !== []) {
            $this->shown = $method;
            \cli_set_process_title($method === null ? $this->command : $this->titles[$method->name] ?? $this->command);
        }
    }

    private function initialize(Request $request): void
    {
        try {
            $handshake = new Handshake($request->params);
        } catch (Failure $failure) {
            $this->quit($failure, Protocol::EXIT_VIOLATION);
        }
        if (isset($request->lossy['args'])) {
            $failure = Failure::param('args', $request->lossy['args']);
            $this->quit(Failure::startUp($failure), Protocol::EXIT_START_FAILED);
        }
        $this->writer->lineLimit = $handshake->line;
        $this->writer->depthLimit = $handshake->depth;
        $this->tickets = $handshake->tickets;
        $this->writer->exposed = $handshake->pipes === null && !$this->output->divert();
        $this->start($handshake->args);
        $this->reader->limit = \min($handshake->line, FatalGuard::affordableLine());
        $this->answer($handshake->result($this->app, $this->reader->limit));
        if ($handshake->pipes !== null) {
            [$this->reader->stream, $this->writer->stream] = $handshake->pipes;
        }
    }

    private function start(mixed $args): void
    {
        $this->starting = true;
        try {
            $this->isolation = $this->isolate ? new Isolation() : null;
            $this->app->start($args);
            $this->isolation?->begin();
            $this->direct = !$this->isolate;
        } catch (\Throwable $error) {
            $this->quit(Failure::startUp($error), Protocol::EXIT_START_FAILED);
        }
        $this->starting = false;
        if (\function_exists('cli_set_process_title')) {
            $this->titles = \array_map(fn (Method $m): string => "$this->command [$m->name]", $this->app->methods);
        }
    }

    /** Puts the process in order after application code, and writes the reply that is owed, if any. */
    private function answer(string|Failure $outcome): void
    {
        $app = $this->app;
        if (\ob_get_level() !== $this->output->level) {
            $this->output->restore();
        }
        if ($app->spoiled !== null) {
            Streams::log("retiring, because an after-job hook failed: $app->spoiled");
            $app->spoiled = null;
            $this->writer->retiring = true;
        } elseif ($app->terminated) {
            $this->writer->retiring = true;
        }
        $key = $this->key;
        if ($key === null) {
            return;
        }
        if (\is_string($outcome)) {
            $this->writer->result($key, $outcome);
        } else {
            $this->writer->error($key, $outcome);
        }
        $this->key = null;
    }

    private function quit(Failure $failure, int $status): never
    {
        Streams::log($failure->getMessage());
        $this->answer($failure);
        $this->writer->endBatch();
        exit($status);
    }

    /** @param array<string, mixed> $data */
    private function reportFatal(string $message, array $data): int
    {
        $this->app->interruptible = false;
        $this->writer->retiring = true;
        if ($this->key !== null) {
            $this->writer->error($this->key, $this->starting
                ? new Failure(Protocol::START_FAILED, "start-up failed: $message", $data)
                : new Failure(Protocol::CRASHED, $message, $data));
        }
        $this->writer->endBatch();
        return $this->starting ? Protocol::EXIT_START_FAILED : Protocol::EXIT_FATAL;
    }

    private function isCancelled(): bool
    {
        return $this->app->terminated || isset($this->reader->cancels[$this->key ?? '']);
    }

    /** Reads the wire for a running job. SIGTERM must not throw in here, where it would lose input. */
    private function awaitCancel(float $seconds): bool
    {
        $interruptible = $this->app->interruptible;
        $this->app->interruptible = false;
        if ($this->reader->ended && !$this->isCancelled()) {
            \usleep(\max(0, (int) ($seconds * 1e6)));
        }
        // Bounded, for a signal that lands just before the wait. Job::sleep() asks again.
        $wait = \min($seconds, 1.0);
        while (!$this->isCancelled() && $this->reader->fill($wait)) {
            $wait = 0.0;
        }
        $this->app->interruptible = $interruptible;
        return $this->isCancelled();
    }
}
