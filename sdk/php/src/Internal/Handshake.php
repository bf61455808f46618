<?php

declare(strict_types=1);

namespace Wproto\Internal;

/** What a host offers in rpc.initialize, cut down to what this process can accept. */
final class Handshake
{
    public readonly int $line;
    public readonly int $depth;
    public readonly mixed $args;
    public readonly ?Tickets $tickets;
    /** @var array{resource, resource}|null the private pipes: from the host, and to it */
    public readonly ?array $pipes;
    private readonly bool $cancel;

    /**
     * @param array<array-key, mixed> $params
     * @throws Failure if the version is not supported
     */
    public function __construct(array $params)
    {
        $version = $params['protocol'] ?? null;
        if ((!\is_int($version) && !\is_float($version)) || $version < Protocol::VERSION) {
            throw new Failure(Protocol::UNSUPPORTED_VERSION, 'unsupported protocol version: this worker speaks 1');
        }
        $limits = (array) ($params['limits'] ?? []);
        $this->line = self::limit($limits['line'] ?? null, Protocol::DEFAULT_LINE);
        // PHP keeps a depth in 32 bits.
        $this->depth = \min(1 << 30, self::limit($limits['depth'] ?? null, Protocol::DEFAULT_DEPTH));
        $this->args = $params['args'] ?? null;

        $offered = (array) ($params['capabilities'] ?? []);
        $inodes = (array) ($params['inodes'] ?? []);
        $open = static fn (string $capability, int $descriptor, string $mode): mixed
            => \in_array($capability, $offered, true)
                ? Streams::offeredPipe($descriptor, $mode, $inodes[$descriptor] ?? null)
                : null;
        $tickets = $open('tickets', 3, 'r');
        $in = $open('pipes', 4, 'r');
        $out = $open('pipes', 5, 'w');
        $this->tickets = $tickets === null ? null : new Tickets($tickets);
        $this->pipes = $in === null || $out === null ? null : [$in, $out];
        $this->cancel = \in_array('cancel', $offered, true);
    }

    /** @param int $line the longest line that this worker takes */
    public function result(Application $app, int $line): string
    {
        $accepted = ['pipes' => $this->pipes !== null, 'tickets' => $this->tickets !== null, 'cancel' => $this->cancel];
        $result = [
            'protocol' => Protocol::VERSION,
            'pid' => \getmypid(),
            'concurrency' => 1,
            'limits' => ['line' => $line],
            'capabilities' => \array_keys(\array_filter($accepted)),
        ];
        $methods = \array_map(static fn (Method $method): array => $method->describe(), \array_values($app->methods));
        $full = Json::text($result + ['methods' => $methods]);
        // The list is optional, and must not push the reply and its envelope over a low limit.
        return \strlen($full) + 128 <= $this->line ? $full : Json::text($result);
    }

    private static function limit(mixed $value, int $default): int
    {
        return \is_int($value) && $value > 0 ? $value : $default;
    }
}
