<?php

declare(strict_types=1);

namespace Wproto\Internal\Worker;

/** Shows the running method in the process title. */
final class Title
{
    public ?string $shown = null;
    private readonly ?string $command;

    public function __construct()
    {
        $this->command = \function_exists('cli_set_process_title')
            ? \implode(' ', [\basename(\PHP_BINARY), ...($_SERVER['argv'] ?? [])])
            : null;
    }

    public function show(?string $method): void
    {
        if ($method === $this->shown) {
            return;
        }
        $this->shown = $method;
        if ($this->command !== null) {
            \cli_set_process_title($method === null ? $this->command : "$this->command [$method]");
        }
    }
}
