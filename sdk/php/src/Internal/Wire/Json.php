<?php

declare(strict_types=1);

namespace Wproto\Internal\Wire;

/** Moves values between PHP and JSON, refusing those that the trip would change. */
final class Json
{
    private const RISKY = '/[:,\[ \t\r]-?(?:\d{19}|[\d.]++[eE]\+?\d{3})|"\\\\u0000/';
    /** Matches wherever RISKY does and in more strings, but scans faster: it tries each run of digits once. */
    public const MAYBE_RISKY = '/\d\d\d(?:(?<=[eE+u]\d\d\d)|\d{16}|\d*+(*SKIP)(*F))/';

    private const FLAGS = \JSON_UNESCAPED_UNICODE | \JSON_UNESCAPED_SLASHES | \JSON_PRESERVE_ZERO_FRACTION;

    /**
     * Encodes params, a result or an item. The application's own code, such as jsonSerialize(), runs once.
     *
     * @param string $name what a message calls the value
     * @param int $within how many levels of the depth limit are used up around it
     * @throws Failure if the value has no faithful JSON form, or nests too deep
     */
    public static function value(mixed $value, Limits $limits, string $name = 'params', int $within = 0): string|Payload
    {
        if (\is_int($value)) {
            return (string) $value;
        }
        $depth = $limits->depth - $within;
        $flattener = null;
        try {
            // Most results are one level of scalars, which this tells with no call.
            $members = \is_array($value) ? $value : [$value];
            foreach ($members as $member) {
                if (\is_array($member) || \is_object($member)) {
                    $flattener = Flattener::isFlat($members) ? null : new Flattener($depth, $limits->refs);
                    $value = $flattener === null ? $value : $flattener->flatten($value);
                    break;
                }
            }
            $json = \ini_get('serialize_precision') === '-1'
                ? \json_encode($value, self::FLAGS, $depth)
                : Precision::exact(static fn (): string|bool => \json_encode($value, self::FLAGS, $depth));
            if (\is_string($json)) {
                $blobs = $flattener?->blobs();
                return $blobs ? new Payload($json, $blobs) : $json;
            }
            if (\json_last_error() !== \JSON_ERROR_DEPTH) {
                Flattener::blame($value);
            }
        } catch (Unencodable $error) {
            $cause = $name . $error->path() . ' ' . $error->getMessage();
            throw new Failure(Protocol::UNENCODABLE, self::whole($name) . " has no JSON form: $cause");
        }
        $message = self::whole($name) . " is over the depth limit of $limits->depth";
        throw new Failure(Protocol::RESULT_TOO_LARGE, $message);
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
    public static function inline(mixed $value, int $depth, string $name): string
    {
        $limits = new Limits();
        $limits->depth = $depth;
        $json = self::value($value, $limits, $name);
        return \is_string($json) ? $json : $json->json;
    }

    /** Encodes the SDK's own data, replacing bytes that are not UTF-8. */
    public static function text(mixed $value, int $depth = Protocol::DEFAULT_DEPTH): string
    {
        $flags = self::FLAGS | \JSON_INVALID_UTF8_SUBSTITUTE | \JSON_THROW_ON_ERROR;
        // An error's reply has to be written even where the precision cannot be changed.
        if (\is_string($value) || \ini_get('serialize_precision') === '-1' || !\function_exists('ini_set')) {
            return (string) \json_encode($value, $flags, $depth);
        }
        return Precision::exact(static fn (): string => (string) \json_encode($value, $flags, $depth));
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

    private static function whole(string $name): string
    {
        return match ($name) {
            'params' => 'the request',
            'args' => 'the start-up value',
            default => 'the result',
        };
    }
}
