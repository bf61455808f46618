<?php

declare(strict_types=1);

namespace Wproto\Internal\Thread;

use Wproto\Exception\OutcomeException;
use Wproto\Internal\Client\Capture;
use Wproto\Internal\Client\Launch;
use Wproto\Internal\Wire\Protocol;
use Wproto\Internal\Wire\Streams;
use Wproto\ThreadException;

/** A detached job, seen through the wproto command. Its methods are those of Handle. */
final class Detached
{
    public readonly string $id;
    /** @var array<array-key, mixed> as wproto last printed it */
    private array $job;
    private ?OutcomeException $error = null;
    /** How much of the log news() has given out. */
    private int $given = 0;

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

    /** The beginning of the log, which has both streams. */
    public function stdout(): string
    {
        return $this->log(0);
    }

    /** @param 'stdout'|'stderr' $stream */
    public function news(string $stream): string
    {
        $news = $stream === 'stdout' ? $this->log($this->given) : '';
        $this->given += \strlen($news);
        return $news;
    }

    public function stderr(): string
    {
        return '';
    }

    public function signal(string $name): bool
    {
        if ($this->wait(0.0)) {
            return false;
        }
        [$status] = Launch::run([Launch::binary(), 'kill', '--signal', $name, $this->id]);
        return $status <= 0;
    }

    /** As much as a capture holds, from an offset on. */
    private function log(int $offset): string
    {
        $log = (string) $this->job['log'];
        if (!Sources::isFile($log)) {
            return $log === '/dev/null' || !\ini_get('open_basedir') ? '' : throw new ThreadException(
                "cannot read $log: give start() an output target inside open_basedir",
            );
        }
        $read = static fn (): mixed => \file_get_contents($log, offset: $offset, length: Capture::LIMIT);
        return (string) Streams::quietly($read);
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
        [$status, $output] = Launch::run([Launch::binary(), ...$args], $input, $env);
        $job = \json_decode($output, true, Protocol::DEFAULT_DEPTH + 3);
        return \is_array($job)
            ? $job
            : throw new ThreadException("wproto $args[0] exited with status $status; its stderr says why");
    }
}
