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
    private ?Request $running = null;

    public function __construct(protected readonly Session $session)
    {
    }

    /** Runs the job and answers it, now or later. */
    public function run(Request $request): void
    {
        $session = $this->session;
        $this->running = $request;
        $session->answer($request, $session->admit($request) ?? $this->execute($request));
        $this->running = null;
    }

    /** The key of the job whose code is running, if any. */
    public function current(): ?string
    {
        return $this->running?->key;
    }

    /** Takes in what the host has sent. Unless $seconds is null, the job gives way for that long at most. */
    public function listen(?string $key, ?float $seconds): void
    {
        $reader = $this->session->reader();
        if ($reader->hasEnded()) {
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
        return $this->running?->key === null ? null : $this->running->method;
    }

    /** Answers every job that has started, as the process dies. */
    public function abandon(Failure $failure): void
    {
        if ($this->running !== null) {
            $this->session->abandon($this->running, $failure);
        }
    }

    protected function execute(Request $request): string|Payload|Failure
    {
        $session = $this->session;
        if ($request->method !== $session->title->shown) {
            $session->title->show($request->method);
        }
        try {
            return $session->app->run($request, $session->limits);
        } catch (\Throwable $error) {
            return Failure::of($error, $session->isCancelled($request->key));
        }
    }
}
