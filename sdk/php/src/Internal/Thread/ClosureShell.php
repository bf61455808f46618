<?php

declare(strict_types=1);

namespace Wproto\Internal\Thread;

use Wproto\ThreadException;

/** Stands for a closure: an anonymous function, or a function or method that was taken as in strlen(...). */
final class ClosureShell extends Shell
{
    /** The name of its source, for an anonymous function. */
    private ?string $code = null;
    /** The function or method, for any other. */
    private string $name = '';
    /** @var class-string|null */
    private ?string $scope = null;
    /** @var class-string|null the class that a static method was taken from */
    private ?string $called = null;
    /** @var list<string> the variables that it holds by reference */
    private array $shared = [];

    /**
     * Adds the closure's code to $sources. The state is then what it holds: its variables by name, and "this".
     *
     * @param string $path names the closure in an error
     * @throws ThreadException if the task's process could not make the same closure
     */
    public function __construct(\Closure $closure, Sources $sources, string $path)
    {
        $function = new \ReflectionFunction($closure);
        [$object, $scope] = [$function->getClosureThis(), $function->getClosureScopeClass()];
        if (\str_contains($function->name, '{closure')) {
            $code = ClosureCode::find($function, $path);
            $static = $code->changedStatic($function);
            if ($static !== null) {
                throw new ThreadException(
                    "$path is a closure whose static \$$static would be reset: capture it with use (&\$$static)",
                );
            }
            $sources->addFile((string) $function->getFileName());
            $this->code = $sources->addClosure($code);
            $this->state = $function->getClosureUsedVariables();
            $isLate = $scope !== null && $code->needsCalledClass() && self::calledClass($function) !== $scope->name;
            if ($isLate && $object === null) {
                throw new ThreadException("$path is a closure that uses static for a subclass: name the class instead");
            }
            $object = $isLate || $code->needsThis($scope) ? $object : null;
        } else {
            $this->name = $function->name;
            if ($scope === null) {
                $sources->addFunction($function);
            } elseif ($object === null) {
                $this->called = $sources->addClass(new \ReflectionClass(
                    self::calledClass($function) ?? throw new ThreadException(
                        "$path is a static method, and this PHP does not tell of which class: wrap it in a closure",
                    ),
                ));
            }
        }
        // A method that only __call() or __callStatic() answers to counts as PHP's own, and is taken from outside.
        $isMagic = $function->isInternal() && $scope?->isUserDefined() === true;
        $this->scope = $scope === null || $isMagic ? null : $sources->addClass($scope);
        $this->state += $object === null ? [] : ['this' => $object];
    }

    /**
     * Puts shells in the place of what it holds.
     *
     * @param \Closure(mixed): mixed $shell
     * @param array<string, mixed> $cells by reference id, the variables that the graph's closures share
     */
    public function cover(\Closure $shell, array &$cells): void
    {
        [$held, $this->state] = [$this->state, []];
        foreach ($held as $name => $value) {
            $id = \ReflectionReference::fromArrayElement($held, $name)?->getId();
            if ($id === null) {
                $this->state[$name] = $shell($value);
                continue;
            }
            $this->shared[] = (string) $name;
            $this->state[$name] = &$cells[$id];
            $cells[$id] = $shell($value);
        }
    }

    protected function create(): object
    {
        $variables = \array_map(self::unfilled(...), \array_diff_key($this->state, \array_flip($this->shared)));
        foreach ($this->shared as $name) {
            $variables[$name] = &$this->state[$name];
        }
        /** @var object|null $object */
        $object = $variables['this'] ?? null;
        unset($variables['this']);
        if ($this->code === null) {
            return $this->named($object);
        }
        /** @var array<string, mixed> $variables the name of a variable is never a number */
        // Closure is the scope that PHP gives to a closure that has an object and no class.
        $scope = $this->scope === \Closure::class ? null : $this->scope;
        return \Closure::bind(Sources::closure($this->code, $variables), $object, $scope)
            ?? throw new ThreadException("cannot bind the closure $this->code");
    }

    /** A variable that is held by reference can hold this closure, and so is set last. */
    protected function fill(object $object): void
    {
        foreach ($this->state as $name => $value) {
            $this->state[$name] = self::open($value);
        }
    }

    private function named(?object $object): \Closure
    {
        if ($object !== null && $this->scope !== null && \method_exists($this->scope, $this->name)) {
            return (new \ReflectionMethod($this->scope, $this->name))->getClosure($object);
        }
        $target = $object ?? $this->called;
        /** @var callable $callable */
        $callable = $target === null ? $this->name : [$target, $this->name];
        $inside = $this->scope !== null && (new \ReflectionClass($this->scope))->isUserDefined();
        /** @var \Closure(): \Closure $take */
        $take = \Closure::bind(static fn (): \Closure => $callable(...), null, $inside ? $this->scope : null);
        return $take();
    }

    /** @return class-string|null what `static` means in it, or null if this PHP cannot tell */
    private static function calledClass(\ReflectionFunction $function): ?string
    {
        $object = $function->getClosureThis();
        if ($object !== null) {
            return $object::class;
        }
        if (\PHP_VERSION_ID >= 80111) {
            return $function->getClosureCalledClass()?->name;
        }
        $scope = $function->getClosureScopeClass()?->name;
        $isHeir = static fn (string $class): bool => $scope !== null && \is_subclass_of($class, $scope);
        return \array_filter(\get_declared_classes(), $isHeir) === [] ? $scope : null;
    }
}
