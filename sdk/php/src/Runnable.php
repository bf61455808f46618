<?php

declare(strict_types=1);

namespace Wproto;

/** A task that a Thread carries to a process of its own. */
interface Runnable
{
    /**
     * Does the work, and throws to fail. Declare any return type, void included: getResult() gives the value.
     *
     * @param array<array-key, mixed> $args what start() was given
     * @return mixed
     */
    public function run(array $args);
}
