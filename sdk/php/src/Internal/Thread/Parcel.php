<?php

declare(strict_types=1);

namespace Wproto\Internal\Thread;

use Wproto\Internal\Client\Launch;
use Wproto\Runnable;
use Wproto\ThreadException;

/** A task with all that it needs from its starter. It travels signed. */
final class Parcel
{
    /** The variable that gives the secret to the runner. */
    public const SECRET = 'WPROTO_THREAD_SECRET';
    private const MAX_DEPTH = 8;

    /** How many threads this process is inside. */
    private static int $ownDepth = 0;

    private readonly int $depth;
    private readonly Sources $sources;
    private readonly string $graph;
    private readonly bool $hasShells;
    private readonly string $dir;
    private readonly int $umask;
    /** @var array<array-key, string> */
    private readonly array $env;
    /** @var list<string> */
    private readonly array $archives;
    private readonly ?string $prepend;
    /** Whether the script has run the bootstrap file, and so has had the chance to overrule its settings. */
    private readonly bool $bootstrapped;
    private ?Settings $settings = null;

    /**
     * @param array<array-key, mixed> $args
     * @throws ThreadException if the task cannot be carried
     */
    public function __construct(
        Runnable $task,
        array $args,
        private readonly string $title,
        private readonly bool $debug,
        private readonly ?string $bootstrap,
    ) {
        $this->depth = self::$ownDepth + 1;
        if ($this->depth > self::MAX_DEPTH) {
            throw new ThreadException('threads nest at most ' . self::MAX_DEPTH . ' deep: does a task start itself?');
        }
        $this->sources = Sources::ofScript();
        [$this->graph, $this->hasShells] = (new Graph($this->sources))->serialize(['task' => $task, 'args' => $args]);
        $this->dir = \getcwd() ?: throw new ThreadException('the current directory is gone: chdir() to another');
        $this->umask = \umask();
        $this->env = Launch::environment();
        $this->archives = Archives::inUse();
        $this->prepend = Starter::prepend();
        $this->bootstrapped = $bootstrap !== null && Starter::hasLoaded($bootstrap);
    }

    /** @return array{parcel: string, signature: string} the job's params */
    public function seal(string $secret, Settings $settings): array
    {
        $this->settings = $settings;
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
        $this->configure();
        foreach (\array_filter([$this->prepend, $this->bootstrap]) as $file) {
            (static function (string $file): void {
                require_once $file;
            })($file);
        }
        if ($this->bootstrapped) {
            $this->configure();
        }
        $this->sources->install();
        $roots = \unserialize($this->graph, ['max_depth' => 0]);
        /** @var array{task: Runnable, args: array<mixed>, cursors: list<array{\ArrayIterator, mixed}>} $roots */
        $roots = $this->hasShells ? Shell::open($roots) : $roots;
        foreach ($roots['cursors'] as [$iterator, $key]) {
            Cursor::advance($iterator, $key);
        }
        return $roots['task']->run($roots['args']);
    }

    private function enter(): void
    {
        [self::$ownDepth, Starter::$bootstrap, Starter::$prepend] = [$this->depth, $this->bootstrap, $this->prepend];
        /** @var array<array-key, string> $old a name of digits becomes an integer */
        $old = \getenv();
        foreach (\array_keys(\array_diff_key($old, $this->env)) as $name) {
            TaskWorker::setVariable((string) $name, null);
        }
        foreach (\array_diff_assoc($this->env, $old) as $name => $value) {
            TaskWorker::setVariable((string) $name, $value);
        }
        if (!\chdir($this->dir)) {
            throw new ThreadException("cannot enter the directory $this->dir");
        }
        \umask($this->umask);
        Archives::load($this->archives);
        if (\function_exists('cli_set_process_title')) {
            \cli_set_process_title($this->title);
        }
    }

    private function configure(): void
    {
        $this->settings?->apply();
        if ($this->debug) {
            \error_reporting(\E_ALL);
            \function_exists('ini_set') && \ini_set('display_errors', '1');
        }
    }
}
