<?php

declare(strict_types=1);

namespace Wproto\Internal\Thread;

use Wproto\Internal\Wire\Precision;
use Wproto\ThreadException;

/** Serializes all that a task holds, and gathers the code that it needs. */
final class Graph
{
    /** @var array<int, array{object, array<array-key, mixed>}> by id, each object and what travels of it */
    private array $objects = [];
    /** @var array<string, class-string> each class's name in the task's process */
    private array $names = [];
    /** @var array<string, bool> for each reference to an array, whether the walk is inside it */
    private array $references = [];
    /** @var array<int, object> */
    private array $shells = [];
    /** @var array<int, ClosureShell> by id, until they are covered and move to $shells */
    private array $closures = [];
    /** @var array<string, mixed> see ClosureShell::cover() */
    private array $cells = [];
    /** @var list<string> the way to the value that is being looked at */
    private array $path = [];
    /** @var list<array{\ArrayIterator, mixed}> each iterator and its position */
    private array $cursors = [];
    private bool $needsShells = false;
    private bool $arrayHoldsItself = false;

    public function __construct(private readonly Sources $sources)
    {
    }

    /**
     * @param array<string, mixed> $roots by the name that an error gives them
     * @return array{string, bool} the text, and whether it has shells in it. It has one more root, "cursors".
     * @throws ThreadException if something cannot leave this process
     */
    public function serialize(array $roots): array
    {
        try {
            $this->visitAll($roots, '$%s');
            if ($this->needsShells && $this->arrayHoldsItself) {
                throw new \DomainException('an array holds itself, beside a closure or an anonymous class');
            }
            $roots['cursors'] = $this->cursors;
            return [self::exactly($this->needsShells ? $this->shell($roots) : $roots), $this->needsShells];
        } catch (\Exception $error) {
            $cure = 'hold plain values, and create this inside run()';
            throw $error instanceof ThreadException
                ? $error
                : new ThreadException("the task cannot be carried: {$error->getMessage()}; $cure", 0, $error);
        }
    }

    /** As serialize(), with no float rounded. */
    public static function exactly(mixed $value): string
    {
        return Precision::exact(static fn (): string => \serialize($value));
    }

    /** @param array<array-key, mixed> $values */
    private function visitAll(array $values, string $step): void
    {
        foreach ($values as $key => $value) {
            if ($value === null || \is_scalar($value)) {
                continue;
            }
            $this->path[] = \sprintf($step, self::plainName($key));
            if (\is_array($value)) {
                $this->visitArray($value, \ReflectionReference::fromArrayElement($values, $key)?->getId());
            } elseif (\is_object($value)) {
                $this->visitObject($value);
            } else {
                // serialize() would turn it into 0 without a word.
                throw new ThreadException(\sprintf(
                    '%s is a %s, which cannot leave this process: open it inside run()',
                    \implode($this->path),
                    \get_debug_type($value),
                ));
            }
            \array_pop($this->path);
        }
    }

    /** @param array<array-key, mixed> $values */
    private function visitArray(array $values, ?string $reference): void
    {
        if ($reference === null) {
            $this->visitAll($values, '[%s]');
        } elseif (!isset($this->references[$reference])) {
            $this->references[$reference] = true;
            $this->visitAll($values, '[%s]');
            $this->references[$reference] = false;
        } elseif ($this->references[$reference]) {
            $this->arrayHoldsItself = true;
        }
    }

    private function visitObject(object $object): void
    {
        $id = \spl_object_id($object);
        if (isset($this->objects[$id])) {
            return;
        }
        $class = new \ReflectionClass($object);
        $this->names[$class->name] ??= $this->sources->addClass($class);
        $this->needsShells = $this->needsShells || $class->isAnonymous() || $object instanceof \Closure;
        if ($object instanceof \Closure) {
            $this->closures[$id] = new ClosureShell($object, $this->sources, \implode($this->path));
            $state = $this->closures[$id]->state;
        } elseif (self::hidesState($class)) {
            throw new ThreadException(\sprintf(
                '%s is a %s, whose contents serialize() would drop: hold plain values, and create it inside run()',
                \implode($this->path),
                \get_debug_type($object),
            ));
        } else {
            $state = self::state($object, $class);
        }
        if ($object instanceof \ArrayIterator) {
            $this->cursors[] = [$object, Cursor::of($object)];
        }
        $this->objects[$id] = [$object, $state];
        $this->visitAll($state, '->%s');
    }

    /** Whether it is one of PHP's own classes, such as SplHeap, with neither properties nor a serialized form. */
    private static function hidesState(\ReflectionClass $class): bool
    {
        $root = self::rootOf($class);
        if (!$root->isInternal() || $root->name === \stdClass::class || $root->isEnum()) {
            return false;
        }
        $forms = \array_filter(['__serialize', '__sleep', '__wakeup'], $class->hasMethod(...));
        return $forms === [] && !$class->implementsInterface(\Serializable::class) && $root->getProperties() === [];
    }

    private static function rootOf(\ReflectionClass $class): \ReflectionClass
    {
        $parent = $class->getParentClass();
        return $parent === false ? $class : self::rootOf($parent);
    }

    /** @return array<array-key, mixed> */
    private static function state(object $object, \ReflectionClass $class): array
    {
        if (\PHP_VERSION_ID >= 80400) {
            // @mago-expect analysis:unavailable-method It misses the check of the version.
            $object = $class->initializeLazyObject($object);
        }
        if ($class->hasMethod('__serialize')) {
            return (array) $class->getMethod('__serialize')->invoke($object);
        }
        if (!$class->hasMethod('__sleep')) {
            return $object instanceof \Serializable ? [] : \get_mangled_object_vars($object);
        }
        $kept = (array) $class->getMethod('__sleep')->invoke($object);
        return \array_filter(
            \get_mangled_object_vars($object),
            static fn (int|string $key): bool => \in_array(self::plainName($key), $kept, true),
            \ARRAY_FILTER_USE_KEY,
        );
    }

    private static function plainName(int|string $key): string
    {
        return \substr((string) \strrchr("\0$key", "\0"), 1);
    }

    private function shell(mixed $value): mixed
    {
        if (!\is_object($value)) {
            return \is_array($value) ? \array_map($this->shell(...), $value) : $value;
        }
        $id = \spl_object_id($value);
        if (isset($this->closures[$id])) {
            $closure = $this->shells[$id] = $this->closures[$id];
            unset($this->closures[$id]);
            $closure->cover($this->shell(...), $this->cells);
        } elseif (!isset($this->shells[$id]) && self::isRebuildable($value)) {
            $shell = $this->shells[$id] = new ObjectShell($this->names[$value::class]);
            $shell->state = \array_map($this->shell(...), $this->objects[$id][1]);
        }
        return $this->shells[$id] ?? $value;
    }

    /** Whether state() is all there is to the object. If not, serialize() takes it or refuses it. */
    private static function isRebuildable(object $object): bool
    {
        $class = new \ReflectionClass($object);
        if ($class->hasMethod('__unserialize')) {
            return !$class->isInternal() || !$class->isFinal();
        }
        return !$object instanceof \UnitEnum && !$object instanceof \Serializable
            && (!self::rootOf($class)->isInternal() || $object instanceof \stdClass);
    }
}
