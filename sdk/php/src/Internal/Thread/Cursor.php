<?php

declare(strict_types=1);

namespace Wproto\Internal\Thread;

/** The position of an ArrayIterator, which serialize() drops. No method of a subclass is called. */
final class Cursor
{
    /** The current key, or null past the end. */
    public static function of(\ArrayIterator $iterator): mixed
    {
        return (new \ReflectionMethod(\ArrayIterator::class, 'key'))->invoke($iterator);
    }

    /** Moves a new iterator to the position that of() gave. */
    public static function advance(\ArrayIterator $iterator, mixed $key): void
    {
        $next = new \ReflectionMethod(\ArrayIterator::class, 'next');
        while (!\in_array(self::of($iterator), [$key, null], true)) {
            $next->invoke($iterator);
        }
    }
}
