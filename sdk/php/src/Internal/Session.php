<?php

declare(strict_types=1);

namespace Wproto\Internal;

/** The state of one conversation with a host, and the rules for starting and answering a job in any mode. */
final class Session
{
    public Reader $reader;
    public Writer $writer;
    public readonly Controls $controls;
    public readonly Limits $limits;
    public readonly Title $title;
    public ?Tickets $tickets = null;
    /** The id, as JSON text, of the request that is being served and is owed a reply. */
    public ?string $key = null;
    public ?Batch $batch = null;
    /** False while other jobs are running, whose output buffers must be left alone. */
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
        $this->controls = new Controls();
        $this->limits = new Limits();
        $this->title = new Title();
        $this->reader = new Reader($in, \min(Protocol::DEFAULT_LINE, FatalGuard::affordableLine()), $this->controls);
        $this->writer = new Writer($out, $this->limits);
    }

    /** Takes the job's ticket, or says why it cannot start. */
    public function admit(Request $request): ?Failure
    {
        $id = $request->id;
        $needsTicket = \is_int($id) && $id > 0 && !\str_starts_with($request->method, 'rpc.');
        return $this->writer->retiring || $this->app->terminated || ($needsTicket && !($this->tickets?->take($id) ?? 1))
            ? new Failure(Protocol::NOT_STARTED, 'not started')
            : null;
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
        if (\ob_get_level() !== $this->output->level && $this->alone) {
            $this->output->restore();
        }
        if ($app->spoiled !== null) {
            Streams::log("retiring, because an after-job hook failed: $app->spoiled");
            $app->spoiled = null;
            $this->writer->retiring = true;
        } elseif ($app->terminated) {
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
}
