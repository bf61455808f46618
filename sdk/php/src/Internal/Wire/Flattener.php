<?php

declare(strict_types=1);

namespace Wproto\Internal\Wire;

use Wproto\Blob;

/**
 * Replaces the objects in one value with what JSON shows of them, reading each once, and refuses those of which JSON
 * would show only a part.
 */
final class Flattener
{
    /** The level from which an array may be one that holds itself. */
    private const SUSPECT = 64;

    /** @var array<array-key, string> by ref, the blobs met so far */
    private array $blobs = [];
    /** @var array<array-key, true> the objects and references around the value at hand */
    private array $around = [];

    /** @param bool $refs whether a blob becomes a ref, and not base64 */
    public function __construct(private readonly int $depth, private readonly bool $refs)
    {
    }

    /**
     * Whether these members can go to json_encode() as they are. False is always safe.
     *
     * @param array<array-key, mixed> $members
     */
    public static function isFlat(array $members, int $level = 0): bool
    {
        foreach ($members as $member) {
            if (\is_array($member)) {
                if ($level === self::SUSPECT || !self::isFlat($member, $level + 1)) {
                    return false;
                }
            } elseif (\is_object($member)) {
                if ($member::class !== \stdClass::class || $level === self::SUSPECT) {
                    return false;
                }
                $properties = (array) $member;
                if (self::hidden($properties) !== null || !self::isFlat($properties, $level + 1)) {
                    return false;
                }
            }
        }
        return true;
    }

    /**
     * Finds what json_encode() refused in a flat value.
     *
     * @throws Unencodable
     */
    public static function blame(mixed $value): void
    {
        if (\is_array($value) || $value instanceof \stdClass) {
            foreach ((array) $value as $key => $member) {
                if (\json_encode($key) === false) {
                    throw new Unencodable('has a key that is not UTF-8');
                }
                try {
                    self::blame($member);
                } catch (Unencodable $error) {
                    throw $error->within($key);
                }
            }
        } elseif (\json_encode($value) === false) {
            throw new Unencodable(match (true) {
                \is_float($value) => 'is the float ' . (\is_nan($value) ? 'NaN' : \var_export($value, true)),
                \is_string($value) => 'is a string that is not UTF-8; wrap bytes in a Wproto\Blob',
                default => 'is a ' . \get_debug_type($value),
            });
        }
    }

    /**
     * An array or object that is too deep comes back as an empty one, which json_encode() then refuses.
     *
     * @throws Unencodable
     */
    public function flatten(mixed $value, int $level = 0): mixed
    {
        if (\is_array($value)) {
            return $this->members($value, $level);
        }
        if (!\is_object($value)) {
            return $value;
        }
        if ($value instanceof Blob) {
            return $this->blob($value->bytes);
        }
        $id = \spl_object_id($value);
        $this->enter($id, $value);
        $flat = $this->object($value, $level);
        unset($this->around[$id]);
        return $flat;
    }

    private function object(object $value, int $level): mixed
    {
        if ($value instanceof \JsonSerializable) {
            $form = $value->jsonSerialize();
            return $form === $value
                ? (object) $this->members(\get_object_vars($value), $level)
                : $this->flatten($form, $level);
        }
        if ($value instanceof \UnitEnum) {
            return $value instanceof \BackedEnum ? $value->value : throw self::refuse($value, 'has no value');
        }
        if ($value instanceof \ArrayObject || $value instanceof \ArrayIterator) {
            $members = $value->getArrayCopy();
            if (\get_mangled_object_vars($value) !== [] || self::hidden($members) !== null) {
                throw self::refuse($value, 'has properties beside its elements');
            }
            return $members === [] ? new \stdClass() : $this->members($members, $level);
        }
        // This comes first, since it wakes a lazy object.
        $public = \get_object_vars($value);
        $hidden = self::hidden(\get_mangled_object_vars($value));
        if ($hidden !== null) {
            throw self::refuse($value, "has the property \$$hidden, which is not public");
        }
        if (self::isDate($value)) {
            return (object) $this->members((array) $value, $level);
        }
        if (self::isOpaque($value, $public !== [])) {
            throw self::refuse($value, 'keeps its state inside PHP');
        }
        return (object) $this->members($public, $level);
    }

    /**
     * @param array<array-key, mixed> $members
     * @return array<array-key, mixed>
     */
    private function members(array $members, int $level): array
    {
        $flat = [];
        foreach ($level < $this->depth ? $members : [] as $key => $member) {
            if (!\is_array($member) && !\is_object($member)) {
                $flat[$key] = $member;
                continue;
            }
            $id = $level < self::SUSPECT ? null : \ReflectionReference::fromArrayElement($members, $key)?->getId();
            try {
                if ($id !== null) {
                    $this->enter($id, $member);
                }
                $flat[$key] = $this->flatten($member, $level + 1);
            } catch (Unencodable $error) {
                throw $error->within($key);
            }
            unset($this->around[$id ?? '']);
        }
        return $flat;
    }

    private function enter(int|string $id, mixed $value): void
    {
        if (isset($this->around[$id])) {
            throw new Unencodable('(' . \get_debug_type($value) . ') holds itself');
        }
        $this->around[$id] = true;
    }

    private function blob(string $bytes): string
    {
        if (!$this->refs) {
            return \base64_encode($bytes);
        }
        $ref = \bin2hex(\random_bytes(8)) . '-' . \count($this->blobs);
        $this->blobs[$ref] = $bytes;
        return $ref;
    }

    /**
     * The name of the first property that is not public, which PHP marks with a NUL.
     *
     * @param array<array-key, mixed> $properties
     */
    private static function hidden(array $properties): ?string
    {
        foreach ($properties as $name => $_) {
            if (\is_string($name) && $name !== '' && $name[0] === "\0") {
                return \substr($name, (int) \strrpos($name, "\0") + 1);
            }
        }
        return null;
    }

    private static function isDate(object $value): bool
    {
        return $value instanceof \DateTimeInterface || $value instanceof \DateTimeZone
            || $value instanceof \DateInterval || $value instanceof \DatePeriod;
    }

    /** Whether the object is of one of PHP's own classes, or of an heir to one, and is more than a record. */
    private static function isOpaque(object $value, bool $hasProperties): bool
    {
        if ($value instanceof \stdClass) {
            return false;
        }
        for ($class = new \ReflectionClass($value); $class !== false; $class = $class->getParentClass()) {
            if ($class->isInternal()) {
                return !$hasProperties || $class->getMethods() !== [];
            }
        }
        return false;
    }

    private static function refuse(object $value, string $lack): Unencodable
    {
        return new Unencodable('(' . \get_debug_type($value) . ") $lack; use an array or a JsonSerializable");
    }

    /** @return array<array-key, string> by reference, the blobs that were found */
    public function blobs(): array
    {
        return $this->blobs;
    }
}
