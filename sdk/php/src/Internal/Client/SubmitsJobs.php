<?php

declare(strict_types=1);

namespace Wproto\Internal\Client;

use Wproto\Blob;
use Wproto\Exception\OutcomeException;
use Wproto\Handle;

/** The ways to run jobs, which a Pool offers to a script and a Job offers for nested jobs. */
trait SubmitsJobs
{
    /**
     * Runs a job and returns its result.
     *
     * @param array<array-key, mixed> $params a list, or by name
     * @throws OutcomeException
     */
    public function call(string $method, array $params = [], mixed ...$options): mixed
    {
        return $this->submit($method, $params, ...$options)->result();
    }

    /**
     * Starts a job without waiting for it. On a queue, it returns once the job is stored.
     *
     * @param array<array-key, mixed> $params
     * @throws OutcomeException only on a queue, if the job was not stored
     */
    public function submit(string $method, array $params = [], mixed ...$options): Handle
    {
        return $this->client()->submit($method, $params, Options::of($options));
    }

    /**
     * Runs a job for each input, and yields the results in order under the inputs' keys. An array is a job's params,
     * and any other value its only one. A job that does not complete throws; that, or leaving early, cancels the rest.
     *
     * @param iterable<mixed, mixed> $inputs read as the results are, so it may be endless
     * @return \Generator<mixed, mixed>
     */
    public function map(string $method, iterable $inputs, mixed ...$options): \Generator
    {
        return $this->client()->map($method, $inputs, Options::of($options));
    }

    /**
     * Yields a job's items as they come, and returns its result. Dropping the generator cancels the job.
     *
     * @param array<array-key, mixed> $params
     * @return \Generator<int, mixed, mixed, mixed>
     */
    public function stream(string $method, array $params = [], mixed ...$options): \Generator
    {
        return $this->client()->stream($method, $params, Options::of($options));
    }

    /**
     * Submits a command, which runs with no shell. Its output is captured unless an option sends it elsewhere.
     *
     * @param list<string> $argv
     * @param array<array-key, string> $env added to the pool's environment, or with $clearEnv all of it
     */
    public function run(
        array $argv,
        ?string $dir = null,
        array $env = [],
        string $stdin = '',
        bool $clearEnv = false,
        mixed ...$options,
    ): Handle {
        $params = ['args' => $argv] + \array_filter([
            'dir' => $dir === null ? null : Launch::absolute($dir),
            'env' => Launch::entries($env),
            'clear_env' => $clearEnv,
            'stdin' => $stdin === '' ? null : new Blob($stdin),
        ]);
        $options += ['watch' => true, 'capture' => !isset($options['onOutput']) && !isset($options['outputFile'])];
        return $this->submit('rpc.run', $params, ...$options);
    }

    abstract private function client(): Client;
}
