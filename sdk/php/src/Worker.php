<?php

declare(strict_types=1);

namespace Wproto;

use Psr\Log\LoggerInterface;
use Wproto\Exception\JobException;
use Wproto\Internal\Worker\Application;
use Wproto\Internal\Worker\LocalCall;
use Wproto\Internal\Worker\Method;
use Wproto\Internal\Worker\Server;

/** A set of handlers and hooks, which run() serves to a host. Hooks of one kind run in the order they were added. */
final class Worker
{
    private readonly Application $app;

    /**
     * @param bool $isolate run each job in a fork of the started application; needs pcntl and FFI
     * @param int $concurrency how many jobs run at once, as fibers on loop()
     */
    public function __construct(private readonly bool $isolate = false, private readonly int $concurrency = 1)
    {
        if ($concurrency < 1) {
            throw new \InvalidArgumentException("concurrency must be 1 or more, not $concurrency");
        }
        if ($isolate && $concurrency > 1) {
            throw new \InvalidArgumentException('isolate runs one job at a time: drop concurrency, and add workers');
        }
        $this->app = new Application();
    }

    /** The loop that runs the jobs if concurrency is above 1. Otherwise it runs only when you run it. */
    public function loop(): Loop
    {
        return $this->app->loop();
    }

    /** A PSR-3 logger for the application's services, whose records name the running job. Needs psr/log. */
    public function logger(): LoggerInterface
    {
        return $this->app->logger(fn (): ?string => $this->app->channel()->current());
    }

    /**
     * Registers a method. A job's params bind to the handler's parameters, and one typed Job receives the job.
     *
     * @throws \InvalidArgumentException if the name is taken or reserved, or no JSON value fits a required parameter
     */
    public function handle(string $name, callable $handler): self
    {
        if (\str_starts_with($name, 'rpc.')) {
            throw new \InvalidArgumentException("method $name: names that begin with rpc. belong to the protocol");
        }
        $this->app->addMethod(new Method($name, $handler(...)));
        return $this;
    }

    /** Runs once before the first job, with the host's start-up arguments. If it throws, the start-up fails. */
    public function onStart(callable $hook): self
    {
        $this->app->addHook('onStart', $hook(...));
        return $this;
    }

    /** Runs when a worker that has started stops cleanly. If it throws, the exit status is 70. */
    public function onShutdown(callable $hook): self
    {
        $this->app->addHook('onShutdown', $hook(...));
        return $this;
    }

    /**
     * Runs before each handler. If it throws, the job fails and the handler does not run.
     *
     * @param callable(Job): mixed $hook
     */
    public function beforeJob(callable $hook): self
    {
        $this->app->addHook('beforeJob', $hook(...));
        return $this;
    }

    /**
     * Runs after each job, failed or not, before its reply. If it throws, the job keeps its outcome and the worker
     * retires.
     *
     * @param callable(Job): mixed $hook
     */
    public function afterJob(callable $hook): self
    {
        $this->app->addHook('afterJob', $hook(...));
        return $this;
    }

    /** With isolate, runs in each fork before its job: the place to reconnect. If it throws, the job fails. */
    public function afterFork(callable $hook): self
    {
        $this->app->addHook('afterFork', $hook(...));
        return $this;
    }

    /** Serves jobs until the input ends or SIGTERM arrives, then ends the process. */
    public function run(): never
    {
        (new Server($this->app, $this->isolate, $this->concurrency))->serve();
    }

    /**
     * Runs one job in this process, for a unit test: same binding, hooks and trip through JSON as under a host.
     * The first call runs the start-up hooks with $args. What a start-up or after-job hook throws is passed on.
     *
     * @param array<array-key, mixed>|object $params
     * @param array<string, mixed> $meta timeout (milliseconds), attempt, name, tag, traceparent
     * @param \Closure|null $onProgress takes done, total and message
     * @param \Closure|null $onLog takes level, message and fields; without it, records go to stderr
     * @return mixed the result or the list of items, with JSON objects as arrays
     * @throws JobException with the code and message that a host would get
     */
    public function call(
        string $method,
        array|object $params = [],
        array $meta = [],
        mixed $args = null,
        ?\Closure $onProgress = null,
        ?\Closure $onLog = null,
    ): mixed {
        return (new LocalCall($onProgress, $onLog))->run($this->app, $method, $params, $meta, $args);
    }
}
