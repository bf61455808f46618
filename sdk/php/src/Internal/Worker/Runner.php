<?php

declare(strict_types=1);

namespace Wproto\Internal\Worker;

use Wproto\Internal\Wire\Failure;
use Wproto\Internal\Wire\Payload;
use Wproto\Internal\Wire\Request;
use Wproto\Internal\Wire\Select;

/** Decides where and when jobs run. This one runs each at once, in this process. */
class Runner
{
    public function __construct(protected readonly Session $session)
    {
    }

    /** Runs the job and answers it, now or later. */
    public function run(Request $request): void
    {
        $this->session->settle($request, $this->session->admitRequest($request) ?? $this->execute($request));
    }

    /** The key of the job whose code is running, if any. */
    public function current(): ?string
    {
        return $this->session->app->started ? $this->session->key : null;
    }

    /** Takes in what the host has sent. Unless $seconds is null, the job gives way for that long at most. */
    public function listen(?string $key, ?float $seconds): void
    {
        $reader = $this->session->reader;
        if ($reader->ended) {
            Select::sleep($seconds ?? 0.0);
        }
        for ($wait = $seconds ?? 0.0; $reader->fill($wait) && !$this->session->isCancelled($key); $wait = 0.0) {
            continue;
        }
    }

    /** The SIGTERM handler. */
    public function terminate(): void
    {
        $this->session->app->terminate();
    }

    /** As the process dies: the method of the job whose code was running, if any. */
    public function culprit(): ?string
    {
        return $this->session->key === null ? null : $this->session->title->shown?->name;
    }

    /** Answers every job that has started, as the process dies. */
    public function abandon(Failure $failure): void
    {
        $this->session->abandon($this->session->key, $this->session->batch, $failure);
    }

    /** @param list<\Closure> $hooks to run first */
    protected function execute(Request $request, array $hooks = []): string|Payload|Failure
    {
        $session = $this->session;
        $session->title->show($session->app->methods[$request->method] ?? null);
        try {
            foreach ($hooks as $hook) {
                Application::call($hook);
            }
            return $request->run($session->app, $session->limits);
        } catch (\Throwable $error) {
            return Failure::of($error, $session->isCancelled($request->key));
        }
    }
}
