<?php

declare(strict_types=1);

namespace Wproto\Internal\Worker;

use Wproto\Internal\Wire\Failure;
use Wproto\Internal\Wire\Json;
use Wproto\Internal\Wire\Limits;
use Wproto\Internal\Wire\Protocol;
use Wproto\Internal\Wire\Record;
use Wproto\Internal\Wire\Streams;
use Wproto\Internal\Wire\Tickets;

/** What a host offers in rpc.initialize, cut down to what this process can accept. */
final class Handshake
{
    public readonly int $logRank;
    public readonly mixed $args;
    public readonly ?Tickets $tickets;
    /** @var array{resource, resource}|null the private pipes: from the host, and to it */
    public readonly ?array $pipes;
    /** @var resource|null the socket for large blobs */
    public readonly mixed $bulk;
    /** @var array<string, bool> whether each is in effect */
    public readonly array $capabilities;

    /**
     * @param array<array-key, mixed> $params
     * @param Limits $limits set to the host's
     * @param bool $forks whether each job gets a process of its own
     * @throws Failure if the version is not supported
     */
    public function __construct(array $params, private readonly Limits $limits, bool $forks)
    {
        $version = $params['protocol'] ?? null;
        if ((!\is_int($version) && !\is_float($version)) || $version < Protocol::VERSION) {
            throw new Failure(Protocol::UNSUPPORTED_VERSION, 'unsupported protocol version: this worker speaks 1');
        }
        $given = (array) ($params['limits'] ?? []);
        $limits->line = self::limit($given['line'] ?? null, Protocol::DEFAULT_LINE);
        // PHP keeps a depth in 32 bits.
        $limits->depth = \min(1 << 30, self::limit($given['depth'] ?? null, Protocol::DEFAULT_DEPTH));
        $limits->blob = self::limit($given['blob'] ?? null, Protocol::DEFAULT_BLOB);
        $level = $params['log_level'] ?? null;
        $this->logRank = Record::RANKS[\is_string($level) ? $level : ''] ?? Record::RANKS['info'];
        $this->args = $params['args'] ?? null;

        $offered = (array) ($params['capabilities'] ?? []);
        $inodes = (array) ($params['inodes'] ?? []);
        $open = static fn (string $capability, int $descriptor, string $mode, int $kind = Streams::PIPE): mixed
            => \in_array($capability, $offered, true)
                ? Streams::offered($descriptor, $mode, $inodes[$descriptor] ?? null, $kind)
                : null;
        $tickets = $open('tickets', 3, 'r');
        $in = $open('pipes', 4, 'r');
        $out = $open('pipes', 5, 'w');
        $this->tickets = $tickets === null ? null : new Tickets($tickets);
        $this->pipes = $in === null || $out === null ? null : [$in, $out];
        $capabilities = [
            'pipes' => $this->pipes !== null,
            'tickets' => $this->tickets !== null,
            'output' => $this->pipes !== null && $open('output', 1, 'w') !== null && $open('output', 2, 'w') !== null,
        ];
        foreach (['cancel', 'items', 'progress', 'log', 'blobs', 'nested'] as $name) {
            $capabilities[$name] = \in_array($name, $offered, true);
        }
        $capabilities['started'] = $forks && \in_array('started', $offered, true);
        $this->bulk = $this->pipes !== null && $capabilities['blobs'] ? $open('bulk', 6, 'r+', Streams::SOCKET) : null;
        $this->capabilities = $capabilities + ['bulk' => $this->bulk !== null];
    }

    /** $line and $blob are the limits on what this worker takes. */
    public function result(Application $app, int $slots, int $line, int $blob): string
    {
        $result = [
            'protocol' => Protocol::VERSION,
            'pid' => \getmypid(),
            'concurrency' => $slots,
            'limits' => ['line' => $line] + ($this->capabilities['blobs'] ? ['blob' => $blob] : []),
            'capabilities' => \array_keys(\array_filter($this->capabilities)),
        ];
        $methods = \array_map(static fn (Method $method): array => $method->describe(), \array_values($app->methods()));
        $full = Json::text($result + ['methods' => $methods]);
        // The list is optional, and must not push the reply and its envelope over a low limit.
        return \strlen($full) + 128 <= $this->limits->line ? $full : Json::text($result);
    }

    private static function limit(mixed $value, int $default): int
    {
        return \is_int($value) && $value > 0 ? $value : $default;
    }
}
