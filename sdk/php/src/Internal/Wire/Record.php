<?php

declare(strict_types=1);

namespace Wproto\Internal\Wire;

/** A log record. */
final class Record
{
    public const RANKS = ['trace' => 0, 'debug' => 1, 'info' => 2, 'warn' => 3, 'error' => 4];
    private const PSR = [
        'notice' => 'info', 'warning' => 'warn', 'critical' => 'error', 'alert' => 'error', 'emergency' => 'error',
    ];

    public readonly string $level;

    /**
     * @param array<array-key, mixed> $fields
     * @throws \InvalidArgumentException if the level is neither the protocol's nor PSR-3's
     */
    public function __construct(string $level, public readonly string $message, private readonly array $fields)
    {
        $this->level = isset(self::RANKS[$level]) ? $level : self::PSR[$level] ?? throw new \InvalidArgumentException(
            "unknown log level $level: use trace, debug, info, warn or error",
        );
    }

    /** The fields as a JSON object, in which a value that is too deep or has no JSON form is described. */
    public function fields(int $depth = Protocol::DEFAULT_DEPTH): string
    {
        $members = [];
        foreach ($this->fields as $name => $value) {
            $members[] = Json::text((string) $name) . ':' . self::field($value, $depth - 1);
        }
        return '{' . \implode(',', $members) . '}';
    }

    /** The members of an rpc.log's params, cut to fit in $room bytes. */
    public function members(int $room, int $depth): string
    {
        $head = "\"level\":\"$this->level\",\"message\":";
        $json = $head . Json::text($this->message) . ($this->fields ? ',"fields":' . $this->fields($depth) : '');
        return \strlen($json) <= $room ? $json : $head . Json::cut("$this->message (cut)", $room - \strlen($head));
    }

    /** For want of a host that takes it. */
    public function print(): void
    {
        Streams::log("$this->level: " . Json::text($this->message) . ($this->fields ? ' ' . $this->fields() : ''));
    }

    /** A value as it reads within a message. */
    public static function show(mixed $value): string
    {
        $json = self::field($value, Protocol::DEFAULT_DEPTH);
        return $json[0] === '"' ? (string) \json_decode($json) : $json;
    }

    private static function field(mixed $value, int $depth): string
    {
        try {
            if (\is_string($value) || ($value instanceof \Stringable && !$value instanceof \JsonSerializable)) {
                return Json::text((string) $value);
            }
            return Json::inline($value, $depth, 'field');
        } catch (\Throwable) {
            return Json::text(\is_float($value) ? \var_export($value, true) : '(' . \get_debug_type($value) . ')');
        }
    }
}
