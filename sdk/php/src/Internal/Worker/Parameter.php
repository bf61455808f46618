<?php

declare(strict_types=1);

namespace Wproto\Internal\Worker;

use Wproto\Blob;
use Wproto\Internal\Wire\Failure;
use Wproto\Internal\Wire\Json;
use Wproto\Job;

/** One parameter of a handler, and the JSON values that fit it. */
final class Parameter
{
    /** For each declared type, what gettype() says of the decoded values that it takes as they are. */
    private const KINDS = [
        'int' => ['integer'],
        'float' => ['double'],
        'string' => ['string'],
        'bool' => ['boolean'],
        'array' => ['array'],
        'iterable' => ['array'],
        'object' => ['object'],
        'stdClass' => ['object'],
        'mixed' => ['integer', 'double', 'string', 'boolean', 'array', 'object'],
    ];

    public readonly string $name;
    public readonly string $type;
    public readonly bool $optional;
    public readonly bool $variadic;
    public readonly bool $isJob;
    /** @var array<string, true> the results of gettype() that need no conversion */
    public readonly array $kinds;
    /** @var list<bool|\BackedEnum> values that the type names one by one */
    private readonly array $literals;
    private readonly bool $namesBlob;
    /** Whether a Blob is passed as it is. */
    public readonly bool $takesBlob;

    public function __construct(private readonly \ReflectionParameter $reflection)
    {
        $type = $reflection->getType();
        $this->name = $reflection->getName();
        $this->type = $type === null ? 'mixed' : (string) $type;
        $this->optional = $reflection->isOptional();
        $this->variadic = $reflection->isVariadic();
        $names = \explode('|', \ltrim($this->type, '?'));
        $this->isJob = \strcasecmp($names[0], Job::class) === 0;
        $this->namesBlob = \in_array(\strtolower(Blob::class), \array_map(\strtolower(...), $names), true);
        $this->takesBlob = $this->namesBlob || \array_intersect($names, ['mixed', 'object']) !== [];
        $kinds = $reflection->allowsNull() ? ['NULL'] : [];
        $literals = [];
        foreach ($names as $name) {
            if (isset(self::KINDS[$name])) {
                \array_push($kinds, ...self::KINDS[$name]);
            } elseif ($name === 'true' || $name === 'false') {
                $literals[] = $name === 'true';
            } elseif (\is_subclass_of($name, \BackedEnum::class) && \enum_exists($name)) {
                // @mago-expect analysis:possibly-static-access-on-interface
                \array_push($literals, ...$name::cases());
            }
        }
        $this->kinds = \array_fill_keys($kinds, true);
        $this->literals = $literals;
    }

    public function canBeBound(): bool
    {
        return $this->isJob || $this->namesBlob || $this->kinds !== [] || $this->literals !== [];
    }

    /** Evaluated for each job, since a default can be a new object. */
    public function defaultValue(): mixed
    {
        return $this->reflection->getDefaultValue();
    }

    /**
     * @param bool $shaped whether JSON objects within $value are stdClass objects, and not already arrays
     * @throws Failure
     */
    public function convert(mixed $value, bool $shaped): mixed
    {
        $kinds = $this->kinds;
        if ($value instanceof Blob) {
            return match (true) {
                $this->takesBlob => $value,
                isset($kinds['string']) => $value->bytes,
                default => throw Failure::param($this->name, "must be $this->type, but this blob does not fit"),
            };
        }
        if ($this->namesBlob && \is_string($value) && !isset($kinds['string'])) {
            $bytes = \base64_decode($value, true);
            return $bytes === false ? throw Failure::param($this->name, 'must be a blob or base64') : new Blob($bytes);
        }
        if ($shaped && isset($kinds['array']) && !isset($kinds['object'])) {
            $value = Json::toArrays($value);
        }
        if (isset($kinds[\gettype($value)])) {
            return $value;
        }
        if (\is_int($value) && isset($kinds['double'])) {
            return self::fitsFloat((string) $value)
                ? (float) $value
                : throw Failure::param($this->name, "must be $this->type, which would round the integer $value");
        }
        // From 2^53 up, a double may already differ from the integer that was written.
        $whole = \is_float($value) && \abs($value) < 2 ** 53 && \floor($value) === $value ? (int) $value : $value;
        if (\is_int($whole) && isset($kinds['integer'])) {
            return $whole;
        }
        $allowed = [];
        foreach ($this->literals as $literal) {
            $form = \is_bool($literal) ? $literal : $literal->value;
            if ($form === $whole) {
                return $literal;
            }
            $allowed[] = Json::text($form);
        }
        $expected = $this->type . ($allowed === [] ? '' : ' (' . \implode(', ', $allowed) . ')');
        $given = \is_object($value) ? 'object' : \get_debug_type($value);
        throw Failure::param($this->name, "must be $expected, but this $given does not fit");
    }

    /** Whether the type names float, and one stands for this integer, which can be outside 64 bits. */
    public function takesAsFloat(string $integer): bool
    {
        return isset($this->kinds['double']) && $this->type !== 'mixed' && self::fitsFloat($integer);
    }

    /** Whether the integer is a float exactly, or its shortest digits and then zeros, as Go and JavaScript write it. */
    private static function fitsFloat(string $integer): bool
    {
        $float = (float) $integer;
        if (\abs($float) < 2 ** 53 || \sprintf('%.0F', $float) === $integer) {
            return true;
        }
        $shortest = \explode('E', \sprintf('%.*H', -1, $float))[0];
        return \trim(\str_replace('.', '', $shortest), '-0') === \trim($integer, '-0');
    }
}
