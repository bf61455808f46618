<?php

declare(strict_types=1);

namespace Wproto\Internal\Thread;

/**
 * Stands for an object in a graph that serialize() would refuse for its anonymous classes or closures. An object is
 * created first and filled later, so that the graph can have cycles.
 */
abstract class Shell
{
    /** @var array<array-key, mixed> */
    public array $state = [];
    private ?object $object = null;
    private bool $filled = false;

    /** Puts objects and closures back in the place of what stands for them. */
    final public static function open(mixed $value): mixed
    {
        if (!$value instanceof self) {
            return \is_array($value) ? \array_map(self::open(...), $value) : $value;
        }
        $object = $value->object ??= $value->create();
        if (!$value->filled) {
            $value->filled = true;
            $value->fill($object);
        }
        return $object;
    }

    /** As open(), but the objects may stay empty until that is called. */
    final protected static function unfilled(mixed $value): mixed
    {
        if (!$value instanceof self) {
            return \is_array($value) ? \array_map(self::unfilled(...), $value) : $value;
        }
        return $value->object ??= $value->create();
    }

    abstract protected function create(): object;

    abstract protected function fill(object $object): void;
}
