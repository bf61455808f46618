<?php

declare(strict_types=1);

namespace Wproto\Internal\Task;

/** Stands for an object in a graph that serialize() would refuse for its anonymous classes or closures. */
final class Shell
{
    /** @var array<array-key, mixed> */
    public array $state = [];
    private ?object $object = null;

    /** @param class-string $class */
    public function __construct(private readonly string $class)
    {
    }

    /** Puts objects and closures back in the place of what stands for them. */
    public static function open(mixed $value): mixed
    {
        return match (true) {
            \is_array($value) => \array_map(self::open(...), $value),
            $value instanceof self => $value->object ?? $value->build(),
            default => Closures::unwrap($value),
        };
    }

    private function build(): object
    {
        $class = new \ReflectionClass($this->class);
        $object = $this->object = $class->newInstanceWithoutConstructor();
        $state = \array_map(self::open(...), $this->state);
        if ($class->hasMethod('__unserialize')) {
            $class->getMethod('__unserialize')->invoke($object, $state);
            return $object;
        }
        foreach ($state as $key => $value) {
            // A private name is "\0Class\0name", and an anonymous class has one more NUL in it.
            $parts = \explode("\0", (string) $key);
            $name = \end($parts);
            $owner = \count($parts) === 3 && $parts[1] !== '*' ? $parts[1] : $this->class;
            if (\class_exists($owner) && \property_exists($owner, $name)) {
                // Only the declaring class may set a readonly property.
                $declarer = (new \ReflectionProperty($owner, $name))->class;
                (new \ReflectionProperty($declarer, $name))->setValue($object, $value);
            } else {
                self::addProperty($object, $name, $value);
            }
        }
        if ($class->hasMethod('__wakeup')) {
            $class->getMethod('__wakeup')->invoke($object);
        }
        return $object;
    }

    private static function addProperty(object $object, string $name, mixed $value): void
    {
        // @mago-expect analysis:string-member-selector,ambiguous-object-property-access
        $object->$name = $value;
    }
}
