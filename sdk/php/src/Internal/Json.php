<?php

declare(strict_types=1);

namespace Wproto\Internal;

use Wproto\Blob;

/** Moves values between PHP and JSON, refusing those that the trip would change. */
final class Json
{
    private const RISKY = '/[:,\[ \t\r]-?(?:\d{19}|[\d.]++[eE]\+?\d{3})|"\\\\u0000/';
    /** Matches wherever RISKY does and in more strings, but scans faster, since it begins with three digits. */
    public const MAYBE_RISKY = '/\d\d\d(?:\d{16}|(?<=[eE+u]\d\d\d))/';

    private const FLAGS = \JSON_UNESCAPED_UNICODE | \JSON_UNESCAPED_SLASHES | \JSON_PRESERVE_ZERO_FRACTION;

    /** Whether this process has had a Blob. Until then, encoding need not look out for one. */
    public static bool $hasBlobs = false;
    /** @var array<array-key, string>|null by ref, the blobs met so far by an encoding that takes them */
    private static ?array $blobs = null;

    /**
     * Encodes a result or an item.
     *
     * @throws Failure if the value has no faithful JSON form, or nests too deep
     */
    public static function value(mixed $value, Limits $limits): string|Payload
    {
        if (\is_int($value)) {
            return (string) $value;
        }
        if (!self::$hasBlobs) {
            $json = \json_encode($value, self::FLAGS, $limits->depth);
            // @mago-expect analysis:redundant-condition A jsonSerialize() can make the first.
            if (!self::$hasBlobs) {
                $doubtful = $json === false || \str_contains($json, '{}');
                return $doubtful ? self::check($value, $json, $limits->depth) : (string) $json;
            }
        }
        $outer = self::$blobs;
        self::$blobs = $limits->refs ? [] : null;
        try {
            $json = \json_encode($value, self::FLAGS, $limits->depth);
            /** @var array<array-key, string>|null $blobs */
            $blobs = self::$blobs;
        } finally {
            self::$blobs = $outer;
        }
        if ($json === false || \str_contains($json, '{}')) {
            $json = self::check($value, $json, $limits->depth);
        }
        return $blobs ? new Payload($json, $blobs) : $json;
    }

    /** The string that stands for these bytes in the JSON that is being written. */
    public static function blob(string $bytes): string
    {
        self::$hasBlobs = true;
        if (self::$blobs === null) {
            return \base64_encode($bytes);
        }
        $ref = \bin2hex(\random_bytes(8)) . '-' . \count(self::$blobs);
        self::$blobs[$ref] = $bytes;
        return $ref;
    }

    /** Encodes text, cut to about $room bytes. */
    public static function cut(string $text, int $room): string
    {
        $json = self::text($text);
        // One byte can take six.
        return \strlen($json) <= $room ? $json : self::text(\substr($text, 0, \max(0, \intdiv($room, 6) - 4)) . '...');
    }

    /**
     * As value(), with any blob as base64.
     *
     * @throws Failure
     */
    public static function result(mixed $value, int $depth): string
    {
        return self::check($value, \json_encode($value, self::FLAGS, $depth), $depth);
    }

    private static function check(mixed $value, string|false $json, int $depth): string
    {
        if ($json === false) {
            throw \json_last_error() === \JSON_ERROR_DEPTH
                ? new Failure(Protocol::RESULT_TOO_LARGE, "the result is over the depth limit of $depth")
                : self::unencodable(\json_last_error_msg());
        }
        if (\str_contains($json, '{}')) {
            self::refuseOpaque([$value]);
        }
        return $json;
    }

    /** Encodes the SDK's own data, replacing bytes that are not UTF-8. */
    public static function text(mixed $value, int $depth = Protocol::DEFAULT_DEPTH): string
    {
        return \json_encode($value, self::FLAGS | \JSON_INVALID_UTF8_SUBSTITUTE | \JSON_THROW_ON_ERROR, $depth);
    }

    /** False if the text certainly holds no huge number and no NUL key, which PHP would decode to something else. */
    public static function isRisky(string $text): bool
    {
        return \preg_match(self::MAYBE_RISKY, $text) !== 0 && \preg_match(self::RISKY, $text) !== 0;
    }

    /** Turns decoded objects into arrays, all the way down. */
    public static function toArrays(mixed $value): mixed
    {
        if (!\is_array($value) && !$value instanceof \stdClass) {
            return $value;
        }
        $array = [];
        foreach ((array) $value as $key => $member) {
            $array[$key] = self::toArrays($member);
        }
        return $array;
    }

    /**
     * Says what in a decoded value PHP cannot represent, or null if nothing.
     *
     * @param mixed $exact the same text, decoded to arrays with JSON_BIGINT_AS_STRING
     */
    public static function loss(mixed $value, mixed $exact): ?string
    {
        if (\is_float($value)) {
            if (\is_string($exact)) {
                return 'an integer outside the 64-bit range';
            }
            return \is_finite($value) ? null : 'a number beyond the range of a double';
        }
        if (\is_array($exact)) {
            $members = (array) $value;
            foreach ($exact as $key => $member) {
                $loss = \str_starts_with((string) $key, "\0")
                    ? 'an object key that starts with U+0000'
                    : self::loss($members[$key] ?? null, $member);
                if ($loss !== null) {
                    return $loss;
                }
            }
        }
        return null;
    }

    /** @param array<array-key, mixed> $values */
    private static function refuseOpaque(array $values): void
    {
        foreach ($values as $value) {
            if (\is_array($value) || $value instanceof \stdClass || $value instanceof \ArrayObject) {
                self::refuseOpaque((array) $value);
            } elseif ($value instanceof Blob) {
                continue;
            } elseif ($value instanceof \JsonSerializable) {
                $form = $value->jsonSerialize();
                self::refuseOpaque($form === $value ? \get_object_vars($value) : [$form]);
            } elseif (\is_object($value)) {
                $public = \get_object_vars($value);
                if ($public === [] && self::hasState($value) && \json_encode($value) === '{}') {
                    $class = \get_debug_type($value);
                    throw self::unencodable("$class has no public state; return an array or a JsonSerializable");
                }
                self::refuseOpaque($public);
            }
        }
    }

    private static function hasState(object $value): bool
    {
        return (array) $value !== [] || (new \ReflectionObject($value))->isInternal();
    }

    private static function unencodable(string $cause): Failure
    {
        return new Failure(Protocol::UNENCODABLE, "the result has no JSON form: $cause");
    }
}
