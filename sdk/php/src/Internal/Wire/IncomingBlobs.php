<?php

declare(strict_types=1);

namespace Wproto\Internal\Wire;

/** A message whose line has been read, and whose blobs are still arriving. */
final class IncomingBlobs
{
    /** With a string's header, a whole number of the allocator's pages. */
    public const PIECE = (256 << 10) - 32;
    private const LARGE = 512 << 10;

    /** Of all the blobs. */
    public readonly int|float $size;
    /** How many bytes the current blob lacks; 0 once all are whole. */
    private int $missing = 0;
    /** @var list<string> joined at the end, since PHP may copy a long string each time that it grows */
    private array $pieces = [];
    /** @var array<array-key, string> */
    private array $blobs = [];
    private int $index = -1;
    /** The last blob that pull() tried. Once is enough, since each try copies what came before. */
    private int $pulled = -1;
    private ?Failure $problem = null;

    /** @param list<array{string, int}> $list each blob's ref and size */
    private function __construct(private readonly string $line, private readonly array $list, int $limit)
    {
        $this->size = \array_sum(\array_map(static fn (array $blob): int => $blob[1], $list));
        if ($this->size > $limit) {
            $message = "the request is over the blob limit of $limit bytes";
            $this->problem = new Failure(Protocol::REQUEST_TOO_LARGE, $message);
        }
        $this->add('');
    }

    /** Returns null if the line has no blobs member. One that comes last is cut from the line. */
    public static function after(string $line, int $limit): ?self
    {
        $at = \strrpos($line, ',"blobs":[');
        $members = $at === false ? null : \json_decode('{' . \substr($line, $at + 1), true);
        if ($at !== false && \is_array($members) && \count($members) === 1) {
            $line = \substr($line, 0, $at) . '}';
        } else {
            $members = \json_decode($line, true, 1 << 30);
        }
        $entries = \is_array($members) ? $members['blobs'] ?? null : null;
        if ($entries === null) {
            return null;
        }
        $list = [];
        foreach ((array) $entries as $entry) {
            $ref = \is_array($entry) ? $entry['ref'] ?? null : null;
            $size = \is_array($entry) ? $entry['size'] ?? null : null;
            if (!\is_string($ref) || !\is_int($size) || $size < 0) {
                $self = new self($line, [], $limit);
                $self->problem = new Failure(Protocol::INVALID_REQUEST, 'invalid request: a blob needs a ref and size');
                return $self;
            }
            $list[] = [$ref, $size];
        }
        return new self($line, $list, $limit);
    }

    /** @param string $piece no longer than what is missing */
    public function add(string $piece): void
    {
        $this->missing -= \strlen($piece);
        if ($this->problem === null) {
            $this->pieces[] = $piece;
        }
        while ($this->missing === 0 && $this->index < \count($this->list)) {
            if ($this->index >= 0) {
                $this->blobs[$this->list[$this->index][0]] = \implode('', $this->pieces);
            }
            $this->pieces = [];
            $this->missing = $this->list[++$this->index][1] ?? 0;
        }
    }

    /**
     * Reads the rest of the current blob, if little of it has come, with no second copy in memory.
     *
     * @param \Closure(int): string $read waits for at most that many bytes, and returns '' to give up
     * @return bool whether it tried
     */
    public function pull(\Closure $read): bool
    {
        $size = $this->list[$this->index][1];
        $worthwhile = $this->missing >= \max($size >> 1, self::LARGE);
        if (!$worthwhile || $this->problem !== null || $this->pulled === $this->index) {
            return false;
        }
        $this->pulled = $this->index;
        $head = \implode('', $this->pieces);
        [$this->pieces, $this->missing, $left] = [[], $size, $size];
        $this->add(Joiner::join($size, static function () use (&$head, &$left, $read): string {
            [$piece, $head] = [$head === '' && $left > 0 ? $read($left) : $head, ''];
            $left -= \strlen($piece);
            return $piece;
        }));
        return true;
    }

    /**
     * Waits for all the blobs. The host is writing them already, and the socket carries nothing else.
     *
     * @param resource $socket blocking
     */
    public function readFrom(mixed $socket): Payload
    {
        $read = static fn (int $missing): string => (string) \fread($socket, \min($missing, self::PIECE));
        Streams::quietly(function () use ($socket, $read): void {
            while ($this->missing > 0) {
                if (!$this->pull($read)) {
                    $piece = $read($this->missing);
                    if ($piece === '' && \feof($socket)) {
                        return;
                    }
                    $this->add($piece);
                }
            }
        });
        return $this->finish();
    }

    public function finish(): Payload
    {
        return new Payload($this->line, $this->blobs, $this->problem ?? ($this->missing > 0
            ? new Failure(Protocol::INVALID_REQUEST, 'invalid request: the input ended within a blob')
            : null));
    }

    public function missing(): int
    {
        return $this->missing;
    }
}
