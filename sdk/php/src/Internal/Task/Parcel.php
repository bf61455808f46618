<?php

declare(strict_types=1);

namespace Wproto\Internal\Task;

use Wproto\Runnable;
use Wproto\ThreadException;

/** A task with all that it needs from its starter. It travels signed. */
final class Parcel
{
    /** The variable that gives the secret to the runner. */
    public const SECRET = 'WPROTO_THREAD_SECRET';

    private readonly Sources $sources;
    private readonly string $graph;
    private readonly bool $hasShells;
    private readonly string $dir;
    private readonly int $umask;
    private readonly string $includePath;

    /**
     * @param array<array-key, mixed> $args
     * @param array<array-key, string> $env
     * @throws ThreadException if the task cannot be carried
     */
    public function __construct(
        Runnable $task,
        array $args,
        private readonly string $title,
        private readonly bool $debug,
        private readonly ?string $bootstrap,
        private readonly array $env,
    ) {
        $this->sources = Sources::ofScript();
        [$this->graph, $this->hasShells] = (new Graph($this->sources))->serialize(['task' => $task, 'args' => $args]);
        $this->dir = \getcwd() ?: throw new ThreadException('the current directory is gone: chdir() to another');
        $this->umask = \umask();
        $this->includePath = (string) \get_include_path();
    }

    /** @return array{parcel: string, signature: string} the job's params */
    public function seal(string $secret): array
    {
        $parcel = \base64_encode(\serialize($this));
        return ['parcel' => $parcel, 'signature' => \hash_hmac('sha256', $parcel, $secret)];
    }

    /** @throws ThreadException if the signature is wrong, before anything is decoded */
    public static function open(string $parcel, string $signature, string $secret): self
    {
        if (!\hash_equals(\hash_hmac('sha256', $parcel, $secret), $signature)) {
            throw new ThreadException('the task was changed on its way, or signed with another secret');
        }
        $opened = \unserialize((string) \base64_decode($parcel, true));
        return $opened instanceof self ? $opened : throw new ThreadException('the payload is not a task');
    }

    /** Makes this process the task's, and runs it. */
    public function run(): mixed
    {
        $this->enter();
        if ($this->bootstrap !== null) {
            (static function (string $file): void {
                require_once $file;
            })($this->bootstrap);
        }
        $this->sources->install();
        Closures::loadFor($this->graph);
        $roots = \unserialize($this->graph);
        /** @var array{task: Runnable, args: array<array-key, mixed>} $roots */
        $roots = $this->hasShells ? Shell::open($roots) : $roots;
        return $roots['task']->run($roots['args']);
    }

    private function enter(): void
    {
        $old = \getenv();
        foreach (\array_keys(\array_diff_key($old, $this->env)) as $name) {
            \putenv("$name");
            unset($_SERVER[$name], $_ENV[$name]);
        }
        foreach (\array_diff_assoc($this->env, $old) as $name => $value) {
            \putenv("$name=$value");
            $_SERVER[$name] = $_ENV[$name] = $value;
        }
        if (!\chdir($this->dir)) {
            throw new ThreadException("cannot enter the directory $this->dir");
        }
        \umask($this->umask);
        \set_include_path($this->includePath);
        if (\function_exists('cli_set_process_title')) {
            \cli_set_process_title($this->title);
        }
        if ($this->debug) {
            \error_reporting(\E_ALL);
            \ini_set('display_errors', '1');
        }
    }
}
