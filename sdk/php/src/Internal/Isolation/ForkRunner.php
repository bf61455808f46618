<?php

declare(strict_types=1);

namespace Wproto\Internal\Isolation;

use Wproto\Internal\Wire\Failure;
use Wproto\Internal\Wire\Payload;
use Wproto\Internal\Wire\Protocol;
use Wproto\Internal\Wire\Request;
use Wproto\Internal\Wire\Streams;
use Wproto\Internal\Worker\FatalGuard;
use Wproto\Internal\Worker\Runner;
use Wproto\Internal\Worker\Session;

/** Runs each job in a fork. */
final class ForkRunner extends Runner
{
    /** @param bool $announces whether the capability `started` is in effect */
    public function __construct(
        Session $session,
        private readonly Isolation $isolation,
        private readonly FatalGuard $guard,
        private readonly bool $announces,
    ) {
        parent::__construct($session);
    }

    protected function execute(Request $request): string|Payload|Failure
    {
        $session = $this->session;
        try {
            $fork = $this->isolation->fork($session);
        } catch (Failure $failure) {
            return $failure;
        }
        if ($fork->pid !== 0) {
            return $fork->await($request->key);
        }
        $session->moveTo($fork->reader, $fork->writer);
        $outcome = null;
        $onFatal = static function (string $message, array $data) use ($fork, $session): int {
            $session->app->setInterruptible(false);
            /** @var array<string, mixed> $data */
            $fork->report(new Failure(Protocol::CRASHED, $message, $data));
            return Protocol::EXIT_FATAL;
        };
        $onExit = static function () use ($fork, $session, $request, &$outcome): void {
            $session->app->setInterruptible(false);
            if ($outcome === null && !$session->app->isThread()) {
                $fork->report(new Failure(Protocol::CRASHED, $session->describeExit("method $request->method")));
                if (Streams::hasChildPipe()) {
                    // The process ends as this closes, before PHP can wait for the child.
                    LastStream::add();
                }
            }
        };
        $this->guard->arm($onFatal, $onExit);
        $pid = \getmypid();
        if ($this->announces && $request->isWatched()) {
            // The fork says so itself, since only now are the application's signal handlers in place.
            $head = '{"jsonrpc":"2.0","method":"rpc.started","params":';
            $fork->writer->send("$head{\"id\":$request->key,\"pid\":$pid}}\n");
        }
        $session->title->show($request->method);
        try {
            $session->app->runForkHooks();
            $outcome = parent::execute($request);
        } catch (\Throwable $error) {
            $outcome = Failure::of($error, $session->isCancelled($request->key));
        }
        $unfitness = $session->app->takeUnfitness();
        if ($unfitness !== null) {
            Streams::log($unfitness);
        }
        $fork->report($outcome);
        // Shutdown functions and destructors can still log.
        exit(0);
    }
}
