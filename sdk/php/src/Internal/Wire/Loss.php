<?php

declare(strict_types=1);

namespace Wproto\Internal\Wire;

/** What PHP cannot represent in one param. */
final class Loss
{
    /** @param string|null $digits the param's, if it is itself an integer outside 64 bits */
    private function __construct(public readonly Unencodable $cause, public readonly ?string $digits)
    {
    }

    /**
     * @param array<array-key, mixed> $params
     * @param array<array-key, mixed> $exact the same, decoded to arrays with JSON_BIGINT_AS_STRING
     * @return array<array-key, self> by key in params
     */
    public static function inParams(array $params, array $exact): array
    {
        $losses = [];
        foreach ($exact as $key => $value) {
            $decoded = $params[$key] ?? null;
            $cause = self::inMember($key, $decoded, $value);
            if ($cause !== null) {
                $losses[$key] = new self($cause, \is_string($value) && \is_float($decoded) ? $value : null);
            }
        }
        return $losses;
    }

    /**
     * Says what in a decoded value PHP cannot represent, or null if nothing.
     *
     * @param mixed $exact the same text, decoded to arrays with JSON_BIGINT_AS_STRING
     */
    private static function inValue(mixed $value, mixed $exact): ?Unencodable
    {
        if (\is_float($value)) {
            if (\is_string($exact)) {
                return new Unencodable('is an integer outside the 64-bit range');
            }
            return \is_finite($value) ? null : new Unencodable('is a number beyond the range of a double');
        }
        if (\is_array($exact)) {
            $members = (array) $value;
            foreach ($exact as $key => $member) {
                $loss = self::inMember($key, $members[$key] ?? null, $member);
                if ($loss !== null) {
                    return $loss->within($key);
                }
            }
        }
        return null;
    }

    /** Says what PHP cannot represent in a decoded member or its key, as inValue() does. */
    private static function inMember(int|string $key, mixed $value, mixed $exact): ?Unencodable
    {
        return \str_starts_with((string) $key, "\0")
            ? new Unencodable('has a key that starts with U+0000')
            : self::inValue($value, $exact);
    }
}
