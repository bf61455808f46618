<?php

declare(strict_types=1);

namespace Wproto\Internal;

/** Shows a method after the command line in the process title. */
final class Title
{
    private readonly string $command;

    public function __construct()
    {
        $this->command = \implode(' ', [\basename(\PHP_BINARY), ...($_SERVER['argv'] ?? [])]);
    }

    public function show(?string $method): void
    {
        if (\function_exists('cli_set_process_title')) {
            \cli_set_process_title($method === null ? $this->command : "$this->command [$method]");
        }
    }
}
