<?php

declare(strict_types=1);

namespace Wproto;

use Wproto\Exception\OutcomeException;
use Wproto\Internal\Client\Launch;
use Wproto\Internal\Loop\TimerHeap;
use Wproto\Internal\Thread\ScriptFile;

/** Runs PHP code and commands in processes of their own, a few at a time. The rest wait in order. */
final class ThreadManager
{
    private int $maxConcurrency = 4;
    private ?Pool $pool = null;
    /** @var array<string, Thread> */
    private array $threads = [];
    /** @var array<string, Handle> by thread id, the jobs that are not known to have ended */
    private array $open = [];
    /** @var array<string, ScriptFile> by thread id. Dropping one waits for its thread, and removes it. */
    private array $scripts = [];
    /** The process that the pool and the open jobs belong to. */
    private int|false $owner = false;

    /** Applies to threads that wait, too. Those that are running go on. */
    public function setMaxConcurrency(int $maxConcurrency): self
    {
        if ($maxConcurrency < 1) {
            throw new \InvalidArgumentException("maxConcurrency must be 1 or more, not $maxConcurrency");
        }
        $this->disownInherited();
        $this->pool?->resize($maxConcurrency);
        $this->maxConcurrency = $maxConcurrency;
        return $this;
    }

    /**
     * Runs the task here and now. With the option command, it starts that instead and does not call the task.
     *
     * @param array{command?: string, args?: list<string|int|float>, cwd?: string, env?: array<string, string>} $options
     */
    public function spawn(callable $task, array $options = []): Thread
    {
        if (isset($options['command'])) {
            $rest = \array_diff_key($options, ['command' => 0, 'args' => 0]);
            return $this->start([$options['command'], ...$options['args'] ?? []], $rest);
        }
        $id = self::newId();
        return $this->threads[$id] = Thread::ofInline($id, $task);
    }

    /**
     * The code, with or without an opening tag, reaches PHP on its stdin.
     *
     * @param array{cwd?: string, env?: array<string, string>} $options
     */
    public function spawnPHPCode(string $phpCode, ?string $phpPath = null, array $options = []): Thread
    {
        $argv = [$phpPath ?? Launch::php(), '-r', 'eval(stream_get_contents(STDIN));'];
        return $this->start($argv, $options, self::untagged($phpCode));
    }

    /**
     * As spawnPHPCode(), from a temporary file that only this user can read.
     *
     * @param array{cwd?: string, env?: array<string, string>} $options
     */
    public function spawnPHPFile(string $phpCode, ?string $phpPath = null, array $options = []): Thread
    {
        $file = new ScriptFile('<?php ' . self::untagged($phpCode));
        $thread = $this->start([$phpPath ?? Launch::php(), $file->path], $options);
        $file->keepFor($this->open[$thread->getId()]);
        $this->scripts[$thread->getId()] = $file;
        return $thread;
    }

    /**
     * No shell sees the command or its arguments.
     *
     * @param array<array-key, string|int|float> $args
     * @param array{cwd?: string, env?: array<string, string>} $options env is added to this process's environment
     */
    public function spawnProcessCommand(string $command, array $args = [], array $options = []): Thread
    {
        return $this->start([$command, ...\array_values($args)], $options);
    }

    /** Returns the thread's result, or null if it failed or is unknown. At the timeout the thread is stopped. */
    public function await(string $id, ?int $timeoutMs = null): mixed
    {
        return $this->joinAll([$id], $timeoutMs)[$id];
    }

    /**
     * As await(), with one timeout for all.
     *
     * @param array<array-key, Thread|string> $threads or their ids
     * @return array<string, mixed> by id
     */
    public function joinAll(array $threads, ?int $timeoutMs = null): array
    {
        $deadline = $timeoutMs === null ? null : TimerHeap::now() + $timeoutMs / 1e3;
        $results = [];
        foreach ($threads as $thread) {
            $id = $thread instanceof Thread ? $thread->getId() : $thread;
            ($this->open[$id] ?? null)?->wait($deadline === null ? null : \max(0.0, $deadline - TimerHeap::now()));
            $results[$id] = null;
        }
        // The last first, or stopping one would start another.
        foreach (\array_reverse(\array_intersect_key($this->open, $results)) as $handle) {
            $handle->cancel();
        }
        foreach (\array_keys($results) as $id) {
            ($this->open[$id] ?? null)?->wait();
            unset($this->open[$id], $this->scripts[$id]);
            $completed = $this->status($id) === Thread::STATUS_COMPLETED;
            $results[$id] = $completed ? $this->threads[$id]->getResult() : null;
        }
        return $results;
    }

    /** One of Thread's STATUS_ constants, or null for an unknown id. It never waits, starts or stops anything. */
    public function status(string $id): ?string
    {
        return $this->getThread($id)?->getStatus();
    }

    public function getThread(string $id): ?Thread
    {
        return $this->threads[$id] ?? null;
    }

    /**
     * @param list<string|int|float> $argv
     * @param array<string, mixed> $options
     */
    private function start(array $argv, array $options, string $stdin = ''): Thread
    {
        $unknown = \array_key_first(\array_diff_key($options, ['cwd' => 0, 'env' => 0]));
        if ($unknown !== null) {
            throw new \InvalidArgumentException("there is no option $unknown; a process takes cwd and env");
        }
        /** @var array{cwd?: string, env?: array<string, string>} $options */
        $words = \array_map(Launch::word(...), $argv);
        $this->disownInherited();
        $hasRoom = $this->hasRoom();
        $this->pool ??= new Pool(workers: $this->maxConcurrency);
        $handle = $this->pool->run($words, $options['cwd'] ?? null, $options['env'] ?? [], $stdin);
        $id = self::newId();
        $this->open[$id] = $handle;
        $thread = $this->threads[$id] = Thread::ofCommand($id, self::commandLine($words), $handle);
        try {
            if ($hasRoom) {
                $handle->awaitStart();
            }
        } catch (OutcomeException) {
            // The thread has failed, and its getError() says why.
            return $thread;
        }
        return $thread;
    }

    /** A forked child starts with no threads of its own, and leaves its parent's alone. */
    private function disownInherited(): void
    {
        if ($this->owner !== \getmypid()) {
            [$this->owner, $this->pool, $this->open, $this->scripts] = [\getmypid(), null, [], []];
        }
    }

    /** Says whether another job would start at once, and lets go of jobs that it finds ended. */
    private function hasRoom(): bool
    {
        [$busy, $ended] = [0, []];
        foreach ($this->open as $id => $handle) {
            if ($handle->wait(0.0)) {
                $ended[] = $id;
            } elseif (++$busy === $this->maxConcurrency) {
                break;
            }
        }
        foreach ($ended as $id) {
            unset($this->open[$id], $this->scripts[$id]);
        }
        return $busy < $this->maxConcurrency;
    }

    /**
     * For people to read. It is never run.
     *
     * @param list<string> $words
     */
    private static function commandLine(array $words): string
    {
        $quote = static fn (string $word): string
            => \preg_match('~^[\w./:@%+,-]+\z~', $word) ? $word : "'" . \str_replace("'", "'\\''", $word) . "'";
        return \implode(' ', \array_map($quote, $words));
    }

    private static function untagged(string $code): string
    {
        return (string) \preg_replace('/^\s*<\?php\b/i', '', $code);
    }

    private static function newId(): string
    {
        return 'thread_' . \bin2hex(\random_bytes(8));
    }
}
