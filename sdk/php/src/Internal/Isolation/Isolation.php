<?php

declare(strict_types=1);

namespace Wproto\Internal\Isolation;

use Wproto\Exception\CancelledException;
use Wproto\Internal\Wire\Failure;
use Wproto\Internal\Wire\Flattener;
use Wproto\Internal\Wire\Payload;
use Wproto\Internal\Wire\Protocol;
use Wproto\Internal\Wire\Record;
use Wproto\Internal\Wire\Streams;
use Wproto\Internal\Worker\Items;
use Wproto\Internal\Worker\ProcessState;
use Wproto\Internal\Worker\Session;
use Wproto\Job;

/** Readies a process whose application has started to be the parent of forks, and makes them. */
final class Isolation
{
    private readonly Engine $engine;
    /** @var array<int, callable|int> the application's signal handlers, which only forks use */
    private array $handlers = [];

    /** @throws \RuntimeException if this PHP cannot isolate jobs */
    public function __construct()
    {
        $this->engine = new Engine();
    }

    public function begin(): void
    {
        // Or each fork would compile them.
        $classes = [Job::class, CancelledException::class, Fork::class, Items::class, Payload::class, Record::class];
        \array_push($classes, Outbox::class, Flattener::class, ProcessState::class);
        \array_map(\class_exists(...), $classes);
        // A host signals the whole group. SIGCHLD needs a handler to end a wait. Without one for SIGCONT, a pause
        // that begins and ends during a fork leaves the child stopped.
        foreach ([\SIGHUP, \SIGINT, \SIGQUIT, \SIGUSR1, \SIGUSR2, \SIGALRM, \SIGCHLD, \SIGCONT] as $signal) {
            /** @var callable|int $handler */
            $handler = \pcntl_signal_get_handler($signal);
            $this->handlers[$signal] = $handler;
            \pcntl_signal($signal, static fn (): bool => true);
        }
        LastStream::open();
        $this->engine->pin();
        \register_shutdown_function($this->end(...));
    }

    /** Gives the parent's objects their destructors back. No fork may follow. */
    public function end(): void
    {
        $this->engine->unpin();
    }

    /**
     * Returns in both processes.
     *
     * @throws Failure if the system has no process or descriptor to spare
     */
    public function fork(Session $session): Fork
    {
        $ends = Streams::quietly(static fn (): mixed => \stream_socket_pair(\STREAM_PF_UNIX, \STREAM_SOCK_STREAM, 0));
        $pid = $ends === false ? -1 : Streams::quietly(\pcntl_fork(...));
        if ($ends === false || $pid < 0) {
            $cause = match (true) {
                $ends === false => 'no descriptor is left for a socket pair (ulimit -n)',
                \pcntl_get_last_error() === \PCNTL_EAGAIN
                    => "the limit on processes is reached (ulimit -u, or the cgroup's pids.max)",
                default => \pcntl_strerror(\pcntl_get_last_error()),
            };
            throw new Failure(Protocol::NO_WORKER, "cannot fork for the job: $cause");
        }
        ProcessState::renewTimeLimit();
        if ($pid === 0) {
            $this->engine->detach();
            foreach ($this->handlers as $signal => $handler) {
                \pcntl_signal($signal, $handler);
            }
        }
        return new Fork($pid, $ends[$pid === 0 ? 1 : 0], $session, $this->engine);
    }
}
