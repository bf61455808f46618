<?php

declare(strict_types=1);

namespace Wproto\Internal\Worker;

use Wproto\Internal\Wire\Controls;
use Wproto\Internal\Wire\Failure;
use Wproto\Internal\Wire\Input;
use Wproto\Internal\Wire\Limits;
use Wproto\Internal\Wire\Payload;
use Wproto\Internal\Wire\Protocol;
use Wproto\Internal\Wire\Reader;
use Wproto\Internal\Wire\Request;
use Wproto\Internal\Wire\Streams;
use Wproto\Internal\Wire\Tickets;
use Wproto\Internal\Wire\Writer;

/** The state of one conversation with a host, and the rules for starting and answering a job in any mode. */
final class Session
{
    public readonly Controls $controls;
    public readonly Limits $limits;
    public readonly Title $title;
    private Reader $reader;
    private Writer $writer;
    private ?Tickets $tickets = null;
    /** Null until start-up has ended, and where no job follows another in one process. */
    private ?Upkeep $upkeep = null;
    /** False while other jobs are running, whose output buffers and settings must be left alone. */
    private bool $alone = true;
    /** Whether the worker starts no more jobs, and says so in its replies. */
    private bool $retiring = false;

    public function __construct(public readonly Application $app, public readonly Output $output)
    {
        $in = Streams::open(0, 'r');
        $out = Streams::open(1, 'w');
        if ($in === null || $out === null) {
            throw new \LogicException('a wproto worker needs the PHP command line, with stdin and stdout open');
        }
        Streams::keepStderr();
        $this->controls = new Controls();
        $this->limits = new Limits();
        $this->title = new Title();
        $line = \min(Protocol::DEFAULT_LINE, FatalGuard::affordableLine());
        $this->reader = new Reader(new Input($in), $line, $this->controls);
        $this->writer = new Writer($out, $this->limits, exposed: true);
    }

    public function reader(): Reader
    {
        return $this->reader;
    }

    public function writer(): Writer
    {
        return $this->writer;
    }

    /** In a fork, whose wire is the link to its parent. */
    public function moveTo(Reader $reader, Writer $writer): void
    {
        $this->reader = $reader;
        $this->writer = $writer;
    }

    public function useTickets(?Tickets $tickets): void
    {
        $this->tickets = $tickets;
    }

    public function startUpkeep(): void
    {
        $this->upkeep = new Upkeep();
    }

    public function setAlone(bool $alone): void
    {
        $this->alone = $alone;
    }

    /** Readies the process for a job and takes its ticket, or says why it cannot start. */
    public function admit(Request $request): ?Failure
    {
        $problem = $this->upkeep?->tidy($this->alone, $request->method);
        if ($problem !== null) {
            $this->retireAfterJob($problem);
        }
        if ($this->retiring || ($request->ticketed && $this->tickets?->take((int) $request->id) === false)) {
            return new Failure(Protocol::NOT_STARTED, 'not started');
        }
        \clearstatcache();
        $this->output->printed = '';
        return null;
    }

    /** Answers a job that could not be decoded. It has that outcome only if its ticket is still there. */
    public function refuse(Request $request, Failure $failure): void
    {
        $started = $this->tickets?->take((int) $request->id) ?? true;
        $this->abandon($request, $started ? $failure : new Failure(Protocol::NOT_STARTED, 'not started'));
    }

    /** Puts the process in order, as far as that is due, while no job waits for it. */
    public function rest(): void
    {
        $problem = $this->upkeep?->tidy($this->alone, null);
        if ($problem !== null) {
            $this->retireAfterJob($problem);
        }
    }

    /** Puts the process in order after the last job. */
    public function finish(): void
    {
        $this->upkeep?->makeLookDue();
        $this->rest();
    }

    /** What the caller is told of an exit or die in the application's code. */
    public function describeExit(string $culprit): string
    {
        $words = $this->output->lastWords();
        return "$culprit called exit or die" . ($words === '' ? '' : ", having printed: $words");
    }

    public function isCancelled(?string $key): bool
    {
        return $this->app->isTerminated() || $this->controls->isCancelled($key ?? '');
    }

    /** Puts the process in order after application code, and writes the reply, if one is owed. */
    public function answer(Request $request, string|Payload|Failure $outcome): void
    {
        if (\ob_get_level() !== $this->output->level && $this->alone) {
            $this->restoreOutput();
        }
        if ($this->app->unfit !== null) {
            $this->retire($this->app->takeUnfitness());
        }
        $key = $request->key;
        $batch = $request->batch;
        if ($key !== null) {
            $this->writer->reply($key, $outcome, $batch, $this->retiring);
            if ($this->controls->claimed) {
                $this->controls->forget($key);
            }
        }
        if ($batch !== null && $batch->countOff()) {
            $this->writer->endBatch($batch);
        }
    }

    /** Answers a line from which no id can be read. */
    public function reject(Failure $failure): void
    {
        $this->writer->reply('null', $failure, null, $this->retiring);
    }

    /** Answers for a process that is about to end, without waiting for the rest of a batch. */
    public function abandon(Request $request, Failure $failure): void
    {
        if ($request->key !== null) {
            $this->writer->reply($request->key, $failure, $request->batch, $this->retiring);
        }
        if ($request->batch !== null) {
            $this->writer->endBatch($request->batch);
        }
    }

    /** @param string|null $cause for the log, if it is the application's fault */
    public function retire(?string $cause): void
    {
        $this->retiring = true;
        if ($cause !== null) {
            Streams::log("retiring, because $cause");
            $this->upkeep = null;
        }
    }

    private function restoreOutput(): void
    {
        $left = $this->output->restore();
        if ($left !== null) {
            $this->retireAfterJob("left $left");
        }
    }

    private function retireAfterJob(string $deed): void
    {
        $this->retire("a job $deed; the last to start was of method {$this->app->lastMethod()}");
    }
}
