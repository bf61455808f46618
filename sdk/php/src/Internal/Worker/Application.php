<?php

declare(strict_types=1);

namespace Wproto\Internal\Worker;

use Psr\Log\LoggerInterface;
use Wproto\Internal\Thread\TaskWorker;
use Wproto\Internal\Wire\Failure;
use Wproto\Internal\Wire\Json;
use Wproto\Internal\Wire\Limits;
use Wproto\Internal\Wire\Payload;
use Wproto\Internal\Wire\Protocol;
use Wproto\Internal\Wire\Record;
use Wproto\Job;
use Wproto\Loop;

/** The user's handlers and hooks, and the order in which they run. Knows nothing of the wire. */
final class Application
{
    /** @var array<array-key, Method> */
    public array $methods = [];
    /** @var list<\Closure> */
    public array $onStart = [];
    /** @var list<\Closure> */
    public array $onShutdown = [];
    /** @var list<\Closure> */
    public array $beforeJob = [];
    /** @var list<\Closure> */
    public array $afterJob = [];
    /** @var list<\Closure> */
    public array $afterFork = [];

    public bool $started = false;
    /** What an after-job hook threw. */
    public ?\Throwable $hookError = null;
    /** Why the process should take no more jobs. */
    public ?string $unfit = null;
    /** The method of the job that started last. */
    public ?Method $method = null;
    /** Whether the application has called exit, so that PHP is unwinding the fibers of other jobs. */
    public bool $exiting = false;
    /** Whether SIGTERM has arrived. */
    public bool $terminated = false;
    /** Whether the code now running is a handler's, so that a signal may throw into it. */
    public bool $interruptible = false;
    /** False if jobs take turns, so that $interruptible cannot tell whose code is running. */
    public bool $exclusive = true;
    public Channel $channel;
    private ?Tasks $tasks = null;

    public function __construct()
    {
        $this->channel = new LocalCall();
    }

    public function loop(): Loop
    {
        return $this->tasks()->loop;
    }

    public function tasks(): Tasks
    {
        if ($this->tasks === null) {
            $this->tasks = new Tasks($this);
            // The job that first asks has begun already.
            if ($this->interruptible) {
                $this->tasks->open();
            }
        }
        return $this->tasks;
    }

    /** @param \Closure(): ?string $key names the job that a record belongs to */
    public function logger(\Closure $key): LoggerInterface
    {
        return \interface_exists(LoggerInterface::class)
            ? new Logger(fn (Record $record) => $this->channel->log($key(), $record))
            : throw new \LogicException('logger() needs the psr/log package; Job::log() works without it');
    }

    /** @param mixed $args decoded to objects; they bind to each hook's first parameter */
    public function start(mixed $args): void
    {
        foreach ($this->onStart as $hook) {
            $first = (new \ReflectionFunction($hook))->getParameters()[0] ?? null;
            if ($first === null || ($args === null && $first->isOptional())) {
                self::call($hook);
            } else {
                self::call($hook, (new Parameter($first))->convert($args, true));
            }
        }
        $this->started = true;
    }

    /** Runs every shutdown hook, and returns the first error. */
    public function stop(): ?\Throwable
    {
        return $this->started ? self::runAll($this->onShutdown) : null;
    }

    /** Whether the process is there for one Thread's task, which has to find and leave it as a script would. */
    public function isThread(): bool
    {
        return isset($this->methods[TaskWorker::METHOD]);
    }

    /** @throws Failure */
    public function method(string $name): Method
    {
        return $this->methods[$name] ?? throw new Failure(Protocol::UNKNOWN_METHOD, "method not found: $name");
    }

    /**
     * Runs one job between its hooks, and returns its result as JSON. Throws what the job throws.
     *
     * @param array<array-key, mixed> $params see Method::bind
     * @param array<array-key, mixed> $meta
     */
    public function run(
        Method $method,
        int|float|string|null $id,
        ?string $key,
        array $params,
        bool $named,
        bool $shaped,
        array $meta,
        Limits $limits,
    ): string|Payload {
        $job = $method->wantsJob || $this->beforeJob !== [] || $this->afterJob !== []
            ? new Job($id, $method->name, $meta, $this, $key)
            : null;
        $args = $method->bind($params, $named, $shaped, $job);
        $this->method = $method;
        // False for a Worker::call() within a job.
        $ownsTasks = $this->tasks?->open() ?? true;
        $json = $error = null;
        try {
            try {
                $this->interruptible = $this->exclusive;
                if ($this->terminated) {
                    throw Interruption::exception();
                }
                foreach ($this->beforeJob as $hook) {
                    self::call($hook, $job);
                }
                $result = ($method->handler)(...$args);
                if ($result instanceof \Generator) {
                    $json = $this->channel->items($key, $result, $meta['credit'] ?? null);
                }
            } finally {
                $this->interruptible = false;
            }
            // Before the hooks reset any state that the result refers to.
            $json ??= Json::value($result, $limits, 'result');
        } catch (\Throwable $caught) {
            $error = $caught;
        }
        if (Forks::inChild()) {
            Forks::endChild($error);
        }
        if ($this->exiting && !$this->exclusive) {
            // A finally block has thrown or returned, which is no outcome. A string keeps the exit status.
            exit('');
        }
        if ($ownsTasks) {
            $this->tasks?->close();
        }
        if ($this->afterJob) {
            $this->hookError = self::runAll($this->afterJob, $job);
            $this->unfit ??= $this->hookError === null ? null : "an after-job hook failed: $this->hookError";
        }
        return $json ?? throw $error ?? new \LogicException('the job has no outcome');
    }

    /** Runs a hook. A child that it forks goes no further. */
    public static function call(\Closure $hook, mixed ...$args): void
    {
        try {
            $hook(...$args);
        } catch (\Throwable $error) {
            Forks::endChild($error);
            throw $error;
        }
        Forks::endChild();
    }

    /** The SIGTERM handler. Throws into a running handler, once. */
    public function terminate(): void
    {
        $this->terminated = true;
        if ($this->interruptible) {
            $this->interruptible = false;
            throw Interruption::exception();
        }
    }

    /** @param list<\Closure> $hooks */
    private static function runAll(array $hooks, mixed ...$args): ?\Throwable
    {
        $first = null;
        foreach ($hooks as $hook) {
            try {
                self::call($hook, ...$args);
            } catch (\Throwable $error) {
                $first ??= $error;
            }
        }
        return $first;
    }
}
