<?php

declare(strict_types=1);

namespace Wproto\Internal\Task;

use Laravel\SerializableClosure\Serializers\Native;
use Laravel\SerializableClosure\Support\ReflectionClosure;
use Wproto\ThreadException;

/** All use of laravel/serializable-closure. */
final class Closures
{
    /** Loads the library only if the serialized text needs it, since each task would compile it anew. */
    public static function loadFor(string $serialized): void
    {
        if (\str_contains($serialized, Native::class)) {
            self::available();
        }
    }

    /** Finds the library through an autoloader, or where Debian puts it. */
    private static function available(): bool
    {
        $debian = 'Laravel/SerializableClosure/autoload.php';
        if (!\class_exists(Native::class) && \stream_resolve_include_path($debian) !== false) {
            require_once $debian;
        }
        return \class_exists(Native::class);
    }

    /**
     * The values that travel with a closure, by variable name.
     *
     * @return array<array-key, mixed>
     * @throws ThreadException without the library
     */
    public static function captured(\Closure $closure, string $path): array
    {
        if (!self::available()) {
            throw new ThreadException("$path is a closure: install laravel/serializable-closure, or use an object");
        }
        $source = new ReflectionClosure($closure);
        return $source->getStaticVariables()
            + ($source->isBindingRequired() ? ['this' => $source->getClosureThis()] : []);
    }

    public static function wrap(\Closure $closure): object
    {
        return new Native($closure);
    }

    public static function unwrap(mixed $value): mixed
    {
        return $value instanceof Native ? $value->getClosure() : $value;
    }
}
