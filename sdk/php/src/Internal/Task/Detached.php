<?php

declare(strict_types=1);

namespace Wproto\Internal\Task;

use Wproto\Exception\OutcomeException;
use Wproto\Internal\Launch;
use Wproto\Internal\Streams;
use Wproto\ThreadException;

/** A detached job, seen through the wproto command. Its methods are those of Handle. */
final class Detached
{
    public readonly string $id;
    /** @var array<array-key, mixed> as wproto last printed it */
    private array $job;
    private ?OutcomeException $error = null;

    /**
     * @param list<string> $args the command that starts it
     * @param array<string, string> $env
     */
    public function __construct(array $args, string $input, array $env)
    {
        $this->job = self::ask($args, $input, $env);
        $this->id = (string) $this->job['id'];
    }

    public function pid(): int
    {
        return (int) $this->job['pid'];
    }

    public function wait(?float $timeout = null): bool
    {
        if (!$this->hasEnded()) {
            $limit = $timeout === null ? [] : ['--timeout', (int) \ceil($timeout * 1000) . 'ms'];
            $this->job = self::ask([...($timeout === 0.0 ? ['ps'] : ['wait', ...$limit]), '--json', $this->id]);
        }
        return $this->hasEnded();
    }

    public function result(): mixed
    {
        return $this->job['result'] ?? null;
    }

    public function error(): ?OutcomeException
    {
        $error = (array) ($this->job['error'] ?? []);
        return $error === [] ? null : $this->error ??= new OutcomeException(
            (string) $error['message'],
            (int) $error['code'],
            (array) ($error['data'] ?? []),
        );
    }

    /** The log, which has both streams. */
    public function stdout(): string
    {
        $log = (string) $this->job['log'];
        return \is_file($log) ? (string) \file_get_contents($log) : '';
    }

    public function stderr(): string
    {
        return '';
    }

    public function signal(string $name): bool
    {
        return self::run(['kill', '--signal', $name, $this->id], '', [])[0] === 0;
    }

    private function hasEnded(): bool
    {
        return \array_key_exists('result', $this->job) || isset($this->job['error']);
    }

    /**
     * @param list<string> $args
     * @param array<string, string> $env
     * @return array<array-key, mixed>
     */
    private static function ask(array $args, string $input = '', array $env = []): array
    {
        [$status, $output] = self::run($args, $input, $env);
        $job = \json_decode($output, true);
        return \is_array($job)
            ? $job
            : throw new ThreadException("wproto $args[0] exited with status $status; its stderr says why");
    }

    /**
     * @param list<string> $args
     * @param array<string, string> $env
     * @return array{int, string} the exit status and stdout
     */
    private static function run(array $args, string $input, array $env): array
    {
        [$process, $in, $out] = Launch::start([Launch::binary(), ...$args], null, $env + Launch::environment());
        foreach ([$in, $out] as $socket) {
            \stream_set_blocking($socket, true);
            \stream_set_timeout($socket, -1);
        }
        // If the command has gone, its status tells.
        Streams::quietly(static fn (): mixed => \fwrite($in, $input));
        \fclose($in);
        $output = (string) \stream_get_contents($out);
        return [\proc_close($process), $output];
    }
}
