<?php

declare(strict_types=1);

namespace Wproto\Internal;

use Wproto\Exception\CancelledException;
use Wproto\Job;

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
    public ?\Throwable $spoiled = null;
    /** Whether SIGTERM has arrived. */
    public bool $terminated = false;
    /** Whether the code now running is a handler's, so that a signal may throw into it. */
    public bool $interruptible = false;
    /** @var (\Closure(float): bool)|null see Job */
    public ?\Closure $awaitCancel = null;

    /** @param mixed $args decoded to objects; they bind to each hook's first parameter */
    public function start(mixed $args): void
    {
        foreach ($this->onStart as $hook) {
            $first = (new \ReflectionFunction($hook))->getParameters()[0] ?? null;
            if ($first === null || ($args === null && $first->isOptional())) {
                $hook();
            } else {
                $hook((new Parameter($first))->convert($args, true));
            }
        }
        $this->started = true;
    }

    /** Runs every shutdown hook, and returns the first error. */
    public function stop(): ?\Throwable
    {
        return $this->started ? self::runAll($this->onShutdown) : null;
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
        array $params,
        bool $named,
        bool $shaped,
        array $meta,
        int $depth,
    ): string {
        $job = $method->wantsJob || $this->beforeJob !== [] || $this->afterJob !== []
            ? new Job($id, $method->name, $meta, $this->awaitCancel)
            : null;
        $args = $method->bind($params, $named, $shaped, $job);
        try {
            try {
                $this->interruptible = true;
                if ($this->terminated) {
                    $this->terminate();
                }
                foreach ($this->beforeJob as $hook) {
                    $hook($job);
                }
                $result = ($method->handler)(...$args);
            } finally {
                $this->interruptible = false;
            }
            // Before the hooks reset any state that the result refers to.
            return Json::result($result, $depth);
        } finally {
            if ($this->afterJob) {
                $this->spoiled = self::runAll($this->afterJob, $job);
            }
        }
    }

    /** The SIGTERM handler. Throws into a running handler, once. */
    public function terminate(): void
    {
        $this->terminated = true;
        if ($this->interruptible) {
            $this->interruptible = false;
            throw new CancelledException('cancelled by SIGTERM');
        }
    }

    /** @param list<\Closure> $hooks */
    private static function runAll(array $hooks, mixed ...$args): ?\Throwable
    {
        $first = null;
        foreach ($hooks as $hook) {
            try {
                $hook(...$args);
            } catch (\Throwable $error) {
                $first ??= $error;
            }
        }
        return $first;
    }
}
