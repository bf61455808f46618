<?php

declare(strict_types=1);

namespace Wproto;

use Wproto\Internal\Client\Launch;
use Wproto\Internal\Thread\Detached;
use Wproto\Internal\Thread\Inline;
use Wproto\Internal\Thread\Parcel;
use Wproto\Internal\Thread\Starter;
use Wproto\Internal\Wire\Protocol;

/** A task in a process of its own. It never queues, and once started it finishes even if this script ends first. */
final class Thread
{
    public const STATUS_PENDING = 'pending';
    public const STATUS_RUNNING = 'running';
    public const STATUS_COMPLETED = 'completed';
    public const STATUS_FAILED = 'failed';
    public const MODE_INLINE = 'inline';
    public const MODE_PROCESS = 'process';

    /** The numbers that are the same everywhere. PHP-FPM has no SIG constants. */
    private const SIGNALS = [
        'SIGHUP' => 1, 'SIGINT' => 2, 'SIGQUIT' => 3, 'SIGILL' => 4, 'SIGTRAP' => 5, 'SIGABRT' => 6, 'SIGFPE' => 8,
        'SIGKILL' => 9, 'SIGSEGV' => 11, 'SIGPIPE' => 13, 'SIGALRM' => 14, 'SIGTERM' => 15,
    ];

    /** Null if a ThreadManager made the thread. */
    private ?Runnable $task;
    private string $name;
    private string $namespace = '';
    private ?string $tag = null;
    private ?string $id = null;
    private string $command = '';
    private Handle|Detached|null $job = null;
    private ?Inline $inline = null;
    private bool $starting = false;

    /** The three labels make the process title. $name defaults to the task's short class name. */
    public function __construct(Runnable $runnable, string $namespace = '', ?string $name = null, ?string $tag = null)
    {
        $class = new \ReflectionClass($runnable);
        $this->task = $runnable;
        $this->namespace = $namespace;
        $this->name = $name ?? ($class->isAnonymous() ? 'anonymous' : $class->getShortName());
        $this->tag = $tag;
    }

    /** @internal */
    public static function ofCommand(string $id, string $commandLine, Handle $handle): self
    {
        $thread = self::managed($id);
        [$thread->command, $thread->job] = [$commandLine, $handle];
        return $thread;
    }

    /** @internal It runs the task at once. */
    public static function ofInline(string $id, callable $task): self
    {
        $thread = self::managed($id);
        $thread->inline = new Inline($task);
        return $thread;
    }

    /** Sets the file that each task's process loads first. With null it is Composer's autoloader, if one is loaded. */
    public static function setBootstrap(?string $file): void
    {
        if ($file !== null && !\is_file($file)) {
            throw new ThreadException("there is no bootstrap file $file");
        }
        Starter::$bootstrap = $file === null ? null : Launch::absolute($file);
    }

    /** Sets the key that signs tasks. With null it is random. */
    public static function setSecret(#[\SensitiveParameter] ?string $secret): void
    {
        // In hex, since it goes through the environment.
        Starter::setSecret($secret === null ? null : \hash('sha256', $secret));
    }

    /**
     * Starts the task and returns its pid.
     *
     * @param array<array-key, mixed> $arguments false and null are left out, and numbers become strings
     * @param bool $debugMode report and display every PHP error
     * @param string|null $outputTarget a file to append to, or null for readOutput() and readError()
     * @param bool $detached run under a supervisor of its own, which "wproto ps" lists
     * @throws ThreadException if it is running already, or cannot be carried or started
     */
    public function start(
        array $arguments = [],
        bool $debugMode = false,
        ?string $outputTarget = '/dev/null',
        bool $detached = false,
    ): int {
        $task = $this->task ?? throw new ThreadException('a ThreadManager starts its threads itself');
        if ($this->starting || $this->isAlive()) {
            throw new ThreadException('Thread is already running; join() it first, or create a new Thread');
        }
        $args = \array_map(
            static fn (mixed $value): mixed => \is_int($value) || \is_float($value) ? Launch::word($value) : $value,
            \array_filter($arguments, static fn (mixed $value): bool => $value !== false && $value !== null),
        );
        $title = "WprotoThread $this->namespace -> $this->name@" . ($this->tag ?? 'runnable');
        $parcel = new Parcel($task, $args, $title, $debugMode, Starter::bootstrap());
        // Other fibers run while this one waits for the start.
        $this->starting = true;
        try {
            $job = $detached ? Starter::detached($parcel, $outputTarget) : Starter::attached($parcel, $outputTarget);
            $pid = $job instanceof Handle ? $job->awaitStart() : $job->pid();
        } catch (\RuntimeException | \InvalidArgumentException $error) {
            throw new ThreadException("cannot start $this->name: {$error->getMessage()}", 0, $error);
        } finally {
            $this->starting = false;
        }
        $this->job = $job;
        $this->id = $job instanceof Detached ? $job->id : $this->id;
        return $pid;
    }

    /**
     * Waits for the exit code: -1 if nothing was started, and null if the time is up, which leaves the task running.
     *
     * @param int|float $timeout seconds; 0 is no limit
     */
    public function join(int|float $timeout = 0): ?int
    {
        if ($this->job === null) {
            return -1;
        }
        return $this->job->wait($timeout > 0 ? (float) $timeout : null) ? $this->getExitCode() : null;
    }

    /** Whether nothing is left to wait for. It never waits. */
    public function reap(): bool
    {
        return !$this->isAlive();
    }

    public function isAlive(): bool
    {
        return $this->job !== null && !$this->job->wait(0.0);
    }

    public function isFinished(): bool
    {
        return $this->inline !== null || $this->job?->wait(0.0) === true;
    }

    /** Lets go of the task, which runs on. The thread is then as if it had not been started. */
    public function detach(): void
    {
        $this->job = null;
    }

    /** Sends SIGSTOP. Like the next four, it returns false if the task is not running. */
    public function pause(): bool
    {
        return $this->signal('SIGSTOP');
    }

    public function resume(): bool
    {
        return $this->signal('SIGCONT');
    }

    public function interrupt(): bool
    {
        return $this->signal('SIGINT');
    }

    public function terminate(): bool
    {
        return $this->signal('SIGTERM');
    }

    public function kill(): bool
    {
        return $this->signal('SIGKILL');
    }

    /** What the task has written to stdout since the last call. It needs the output target null. */
    public function readOutput(): string
    {
        return $this->job?->news('stdout') ?? '';
    }

    /** As readOutput(), for stderr. */
    public function readError(): string
    {
        return $this->job?->news('stderr') ?? '';
    }

    public function getStdout(): string
    {
        return $this->job?->stdout() ?? '';
    }

    public function getStderr(): string
    {
        return $this->job?->stderr() ?? '';
    }

    /**
     * 0, 1 for an exception, 70 for a fatal error, the status given to exit(), or 128 plus a signal. Null until then,
     * or if cancelled.
     */
    public function getExitCode(): ?int
    {
        if ($this->job === null || !$this->job->wait(0.0)) {
            return null;
        }
        $error = $this->job->error();
        $isFatal = $error?->status === 'crashed' && ($error->data['type'] ?? null) === 'FatalError';
        return match (true) {
            $error === null => 0,
            $error->status === 'cancelled', $error->status === 'timeout' => null,
            // A process that is no fork reports its fatal error before it has exited.
            $error->signal === null => $error->exitCode ?? ($isFatal ? Protocol::EXIT_FATAL : 1),
            \defined($error->signal) => 128 + (int) \constant($error->signal),
            default => 128 + (self::SIGNALS[$error->signal] ?? 0),
        };
    }

    /** What the task returned, or for a command its stdout, stderr and exit_code. Null unless it has completed. */
    public function getResult(): mixed
    {
        $job = $this->job;
        if ($job === null || $this->getExitCode() !== 0 || $job->error() !== null) {
            return $this->inline?->result;
        }
        return $this->task === null
            ? ['stdout' => $this->getStdout(), 'stderr' => $this->getStderr(), 'exit_code' => 0]
            : $job->result();
    }

    /** Why it failed: from a process, an OutcomeException whose data has the type, file, line and trace. */
    public function getError(): ?\Throwable
    {
        return $this->getStatus() === self::STATUS_FAILED ? $this->inline->error ?? $this->job?->error() : null;
    }

    /** One of the STATUS_ constants. */
    public function getStatus(): string
    {
        if (!$this->isFinished()) {
            return $this->getPid() === null ? self::STATUS_PENDING : self::STATUS_RUNNING;
        }
        $completed = $this->inline === null ? $this->getExitCode() === 0 : $this->inline->error === null;
        return $completed ? self::STATUS_COMPLETED : self::STATUS_FAILED;
    }

    public function getPid(): ?int
    {
        return $this->job?->pid();
    }

    /** After a detached start, the id for "wproto wait" and its kin. */
    public function getId(): string
    {
        return $this->id ??= \bin2hex(\random_bytes(8));
    }

    public function getMode(): string
    {
        return $this->inline === null ? self::MODE_PROCESS : self::MODE_INLINE;
    }

    /** The command line, for a command of a ThreadManager. */
    public function getCommand(): string
    {
        return $this->command;
    }

    public function getNamespace(): string
    {
        return $this->namespace;
    }

    public function getName(): string
    {
        return $this->name;
    }

    public function getTag(): ?string
    {
        return $this->tag;
    }

    private function signal(string $name): bool
    {
        return $this->job?->signal($name) ?? false;
    }

    private static function managed(string $id): self
    {
        $thread = (new \ReflectionClass(self::class))->newInstanceWithoutConstructor();
        [$thread->task, $thread->id, $thread->name] = [null, $id, $id];
        return $thread;
    }
}
