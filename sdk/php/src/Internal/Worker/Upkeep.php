<?php

declare(strict_types=1);

namespace Wproto\Internal\Worker;

use Wproto\Internal\Wire\Streams;

/**
 * Undoes, between jobs, what they did to the process.
 *
 * PHP tells nobody of a change, and a look at every setting costs as much as several small jobs. So each job of a
 * method is followed by one until the method has proved tidy, and from then on the looks go by the clock.
 */
final class Upkeep
{
    /** How many jobs of a method must change nothing: at first, and in a process where some job has made a change. */
    private const FIRST_TRIAL = 100;
    private const LATER_TRIAL = 1000;
    /** The time between looks at the working directory, and at everything. Each takes under 1% of that time. */
    private const GLANCE_NANOS = 100_000;
    private const LOOK_NANOS = 4_000_000;

    private readonly ProcessState $state;
    /** @var array<string, resource> the standard streams that start-up left open */
    private readonly array $streams;
    /** @var array<array-key, int> by method, its jobs since a change was last found */
    private array $tidyJobs = [];
    /** The method of the last job, if it has passed its trial and there has been no glance since. */
    private ?string $trusted = null;
    private int $trial = self::FIRST_TRIAL;
    private string $lastMethod = '';
    /** @var array<string, true> the settings that have been warned of */
    private array $warned = [];
    /** Whether a job has started since the last look, and since the last glance at the directory. */
    private bool $used = false;
    private bool $usedSinceGlance = false;
    private int $nextGlance = 0;
    private int $nextLook = 0;

    /** Takes the process as it is now for the norm. */
    public function __construct()
    {
        $this->state = new ProcessState();
        ProcessState::renewTimeLimit();
        $streams = ['STDIN' => \STDIN, 'STDOUT' => \STDOUT, 'STDERR' => \STDERR];
        $this->streams = \array_filter($streams, \is_resource(...));
    }

    /**
     * Puts the process in order as far as that is due, and says what it cannot undo.
     *
     * @param bool $alone false while jobs are running, whose settings must be left as they are
     * @param string|null $next the method of a job that is about to start
     */
    public function tidy(bool $alone, ?string $next): ?string
    {
        // @mago-expect analysis:redundant-logical-operation(2),impossible-condition They can be closed.
        if (!\is_resource(\STDOUT) || !\is_resource(\STDERR) || !\is_resource(\STDIN)) {
            $closed = \array_diff_key($this->streams, \array_filter($this->streams, \is_resource(...)));
            if ($closed !== []) {
                return 'closed ' . \implode(' and ', \array_keys($closed));
            }
        }
        $problem = null;
        if (\hrtime(true) >= $this->nextGlance && $this->used) {
            $problem = $this->look($alone);
        }
        if ($next !== $this->trusted && $next !== null) {
            $this->note($next);
        }
        return $problem;
    }

    public function makeLookDue(): void
    {
        $this->nextGlance = 0;
        $this->nextLook = 0;
    }

    private function note(string $method): void
    {
        $this->used = true;
        $this->usedSinceGlance = true;
        $this->lastMethod = $method;
        $jobs = $this->tidyJobs[$method] ?? 0;
        $this->trusted = $jobs < $this->trial ? null : $method;
        if ($this->trusted === null) {
            $this->tidyJobs[$method] = $jobs + 1;
            $this->makeLookDue();
        }
    }

    private function look(bool $alone): ?string
    {
        $now = (int) \hrtime(true);
        $this->nextGlance = $now + self::GLANCE_NANOS;
        $moved = ($this->usedSinceGlance || !$alone) && $this->state->hasChanged(ProcessState::DIRECTORY);
        if (!$alone) {
            ProcessState::renewTimeLimit();
            return $moved ? 'changed ' . ProcessState::DIRECTORY . ' while jobs were running' : null;
        }
        $this->usedSinceGlance = false;
        $this->trusted = null;
        if (!$moved && $now < $this->nextLook) {
            return null;
        }
        $this->nextLook = $now + self::LOOK_NANOS;
        $this->used = false;
        foreach ($this->state->changes() as $name) {
            $this->tidyJobs = [];
            $this->trial = self::LATER_TRIAL;
            $labels = $this->state->labels($name);
            $problem = $this->state->restore($name);
            if ($problem !== null) {
                return "changed what cannot be put back ($problem)";
            }
            foreach ($labels as $label) {
                $this->warnOnce($label);
            }
        }
        ProcessState::renewTimeLimit();
        return null;
    }

    /** A handler that sets something up on its first job only would lose it without a word. */
    private function warnOnce(string $setting): void
    {
        if (isset($this->warned[$setting])) {
            return;
        }
        $this->warned[$setting] = true;
        Streams::log(
            "warn: put back $setting, which a job changed; the last to start was of method $this->lastMethod. "
            . 'If the change is meant to last, make it in onStart',
        );
    }
}
