<?php

declare(strict_types=1);

namespace Wproto\Internal\Thread;

/** Stands for an object whose state is all there is to it. */
final class ObjectShell extends Shell
{
    /** @param class-string $class */
    public function __construct(private readonly string $class)
    {
    }

    protected function create(): object
    {
        return (new \ReflectionClass($this->class))->newInstanceWithoutConstructor();
    }

    protected function fill(object $object): void
    {
        $class = new \ReflectionClass($this->class);
        $state = \array_map(self::open(...), $this->state);
        if ($class->hasMethod('__unserialize')) {
            $class->getMethod('__unserialize')->invoke($object, $state);
            return;
        }
        foreach ($state as $key => $value) {
            // A private name is "\0Class\0name", and an anonymous class has one more NUL in it.
            $parts = \explode("\0", (string) $key);
            $name = \end($parts);
            $owner = \count($parts) === 3 && $parts[1] !== '*' ? $parts[1] : $this->class;
            if (\class_exists($owner) && \property_exists($owner, $name)) {
                // Only the declaring class may set a readonly property.
                $declarer = (new \ReflectionProperty($owner, $name))->class;
                self::setProperty(new \ReflectionProperty($declarer, $name), $object, $value);
            } else {
                self::addProperty($object, $name, $value);
            }
        }
        if ($class->hasMethod('__wakeup')) {
            $class->getMethod('__wakeup')->invoke($object);
        }
    }

    /** The value has been through the property's hook once already. */
    private static function setProperty(\ReflectionProperty $property, object $object, mixed $value): void
    {
        // @mago-expect analysis:unavailable-method It misses the check of the version.
        \PHP_VERSION_ID >= 80400 ? $property->setRawValue($object, $value) : $property->setValue($object, $value);
    }

    private static function addProperty(object $object, string $name, mixed $value): void
    {
        // @mago-expect analysis:string-member-selector,ambiguous-object-property-access
        $object->$name = $value;
    }
}
