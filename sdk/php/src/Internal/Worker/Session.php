<?php

declare(strict_types=1);

namespace Wproto\Internal\Worker;

use Wproto\Internal\Wire\Batch;
use Wproto\Internal\Wire\Controls;
use Wproto\Internal\Wire\Failure;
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
    public Reader $reader;
    public Writer $writer;
    public readonly Controls $controls;
    public readonly Limits $limits;
    public readonly Title $title;
    public ?Tickets $tickets = null;
    /** Null until start-up has ended, and where no job follows another in one process. */
    public ?Upkeep $upkeep = null;
    /** The id, as JSON text, of the request that is being served and is owed a reply. */
    public ?string $key = null;
    public ?Batch $batch = null;
    /** False while other jobs are running, whose output buffers and settings must be left alone. */
    public bool $alone = true;
    /** Whether the capability `started` is in effect. */
    public bool $announces = false;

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
        $this->reader = new Reader($in, \min(Protocol::DEFAULT_LINE, FatalGuard::affordableLine()), $this->controls);
        $this->writer = new Writer($out, $this->limits);
    }

    /**
     * Readies the process for a job and takes its ticket, or says why it cannot start. It can be asked twice.
     *
     * @param int $ticket the job's id, or 0 if it needs no ticket
     */
    public function admit(?Method $method, int $ticket): ?Failure
    {
        $problem = $this->upkeep?->tidy($this->alone, $method);
        if ($problem !== null) {
            $this->retireAfterJob($problem);
        }
        if (
            $this->writer->retiring || $this->app->terminated
            || ($ticket > 0 && $this->tickets?->take($ticket) === false)
        ) {
            return new Failure(Protocol::NOT_STARTED, 'not started');
        }
        \clearstatcache();
        $this->output->printed = '';
        return null;
    }

    /** As admit(). */
    public function admitRequest(Request $request): ?Failure
    {
        $needsTicket = \is_int($request->id) && !\str_starts_with($request->method, 'rpc.');
        return $this->admit($this->app->methods[$request->method] ?? null, $needsTicket ? (int) $request->id : 0);
    }

    /** Puts the process in order while no job waits for that. */
    public function rest(): void
    {
        $problem = $this->upkeep?->tidy($this->alone, null);
        if ($problem !== null) {
            $this->retireAfterJob($problem);
        }
    }

    /** What the caller is told of an exit or die in the application's code. */
    public function describeExit(string $culprit): string
    {
        $words = $this->output->lastWords();
        return "$culprit called exit or die" . ($words === '' ? '' : ", having printed: $words");
    }

    public function isCancelled(?string $key): bool
    {
        return $this->app->terminated || isset($this->controls->cancels[$key ?? '']);
    }

    public function settle(Request $request, string|Payload|Failure $outcome): void
    {
        $this->answer($request->key, $outcome, $request->batch);
    }

    /** Puts the process in order after application code, and writes the reply, if one is owed. */
    public function answer(?string $key, string|Payload|Failure $outcome, ?Batch $batch = null): void
    {
        $app = $this->app;
        $left = \ob_get_level() !== $this->output->level && $this->alone ? $this->output->restore() : null;
        if ($left !== null) {
            $this->retireAfterJob("left $left");
        }
        if ($app->unfit !== null) {
            $this->retire($app->unfit);
            $app->unfit = $app->hookError = null;
        }
        if ($app->terminated) {
            $this->writer->retiring = true;
        }
        if ($key !== null) {
            $this->writer->reply($key, $outcome, $batch);
            if ($this->controls->claimed) {
                $this->controls->forget($key);
            }
        }
        $this->key = null;
        if ($batch !== null && --$batch->open === 0) {
            $this->writer->endBatch($batch);
        }
    }

    /** Answers for a process that is about to end, without waiting for the rest of a batch. */
    public function abandon(?string $key, ?Batch $batch, Failure $failure): void
    {
        if ($key !== null) {
            $this->writer->reply($key, $failure, $batch);
        }
        if ($batch !== null) {
            $this->writer->endBatch($batch);
        }
    }

    private function retireAfterJob(string $deed): void
    {
        $this->retire("a job $deed; the last to start was of method {$this->app->method?->name}");
    }

    private function retire(string $cause): void
    {
        Streams::log("retiring, because $cause");
        $this->writer->retiring = true;
        $this->upkeep = null;
    }
}
