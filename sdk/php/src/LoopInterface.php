<?php

declare(strict_types=1);

namespace Wproto;

use Fiber;
use Wproto\Exception\LoopException;

/** A cooperative scheduler. A task is a fiber, or a callable that is run in a new fiber with no arguments. */
interface LoopInterface
{
    /** Queues a task. One that is queued during run() joins the next pass. */
    public function defer(callable|Fiber $task): void;

    /** Gives each task one step a pass, oldest first, until all have ended. What a task throws is passed on. */
    public function run(): void;

    /**
     * Gives way until the next pass. $value and the result matter only to a fiber that is driven by hand.
     *
     * @throws LoopException outside a fiber
     */
    public function next(mixed $value = null): mixed;

    /**
     * Pauses this task for at least $seconds while the others run. Zero or less returns at once, even outside a fiber.
     *
     * @throws LoopException outside a fiber
     */
    public function sleep(int|float $seconds): void;

    /**
     * Runs a task, started or not, to its end, and returns its value or throws its exception. Inside a task, the
     * others run between its steps.
     */
    public function await(callable|Fiber $task): mixed;
}
