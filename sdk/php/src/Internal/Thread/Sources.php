<?php

declare(strict_types=1);

namespace Wproto\Internal\Thread;

use Wproto\Internal\Wire\Streams;
use Wproto\ThreadException;

/** The code that travels with a task because no autoloader would find it. */
final class Sources
{
    /** What this process was given, which its own threads need too. */
    private static ?self $received = null;

    /** @var array<string, string> source by lower-case name */
    private array $classes = [];
    /** @var array<string, string> source by name */
    private array $functions = [];
    /** @var array<string, string> source by a made-up name */
    private array $closures = [];
    /** @var array<string, string> serialized values */
    private array $constants = [];
    /** @var array<string, true> */
    private array $files = [];

    /** Begins with what the starting script declares. */
    public static function ofScript(): self
    {
        if (self::$received !== null) {
            return clone self::$received;
        }
        $sources = new self();
        \array_map($sources->addFile(...), self::scriptFiles());
        return $sources;
    }

    public static function read(string $file): string
    {
        return CodeStream::source($file) ?? (self::isFile($file) ? (string) \file_get_contents($file) : '');
    }

    /** False, with no warning, outside open_basedir. */
    public static function isFile(string $path): bool
    {
        return Streams::quietly(static fn (): bool => \is_file($path));
    }

    /**
     * In the task's process, makes a closure that came with it.
     *
     * @param array<string, mixed> $variables what it captures
     */
    public static function closure(string $name, array $variables): \Closure
    {
        $closure = CodeStream::load($name, self::$received->closures[$name] ?? '', $variables);
        return $closure instanceof \Closure ? $closure : throw new ThreadException("the closure $name did not arrive");
    }

    public function addFile(string $file): void
    {
        if (isset($this->files[$file]) || CodeStream::source($file) !== null) {
            return;
        }
        $this->files[$file] = true;
        $declared = Declarations::of($file);
        $this->classes += $declared->classes;
        $this->functions += $declared->functions;
        foreach (\array_filter($declared->constants, \defined(...)) as $name) {
            $this->addConstant($name, \constant($name));
        }
    }

    /** Returns its name, for closure(). */
    public function addClosure(ClosureCode $code): string
    {
        $this->closures[$code->name()] = $code->source();
        return $code->name();
    }

    /** @throws ThreadException if its source cannot be found */
    public function addFunction(\ReflectionFunction $function): void
    {
        if ($function->isInternal()) {
            return;
        }
        $this->addFile((string) $function->getFileName());
        if (!isset($this->functions[$function->name])) {
            throw new ThreadException("the source of $function->name() is in no file, or inside another function");
        }
    }

    /**
     * Adds a class with its parents, interfaces and traits, and returns the name that it has in the task's process.
     *
     * @return class-string
     * @throws ThreadException if its source cannot be found
     */
    public function addClass(\ReflectionClass $class): string
    {
        $file = $class->getFileName();
        if ($file === false || \str_starts_with($file, \dirname(__DIR__, 2) . '/')) {
            return $class->name;
        }
        foreach (\array_filter([$class->getParentClass(), ...$class->getInterfaces(), ...$class->getTraits()]) as $up) {
            $this->addClass($up);
        }
        if (!$class->isAnonymous() && self::composerFinds($class->name)) {
            return $class->name;
        }
        $this->addFile($file);
        if (!$class->isAnonymous()) {
            return isset($this->classes[\strtolower($class->name)]) ? $class->name : throw new ThreadException(
                "the source of class $class->name is in no file: declare it in one",
            );
        }
        $line = (int) $class->getStartLine();
        $found = Declarations::of($file)->anonymous[$line . '-' . (int) $class->getEndLine()] ?? [];
        if (\count($found) !== 1) {
            throw new ThreadException(
                "cannot single out the anonymous class at $file:$line: declare it in a file, on a line of its own",
            );
        }
        /** @var class-string $name once the task has loaded the source */
        [$name, $source] = $found[0];
        $this->classes[\strtolower($name)] = $source;
        return $name;
    }

    /** In the task's process, after the bootstrap file, whose declarations win. */
    public function install(): void
    {
        self::$received = $this;
        \spl_autoload_register(function (string $class): void {
            $source = $this->classes[\strtolower($class)] ?? null;
            if ($source !== null) {
                CodeStream::load($class, $source);
            }
        });
        foreach ($this->functions as $name => $source) {
            if (!\function_exists($name)) {
                CodeStream::load("$name()", $source);
            }
        }
        foreach ($this->constants as $name => $value) {
            if (!\defined($name)) {
                \define($name, \unserialize($value));
            }
        }
    }

    /**
     * The starting script. For a PHAR, that is its stub and the first file that this loads, autoloaders aside.
     *
     * @return array<int, string>
     */
    private static function scriptFiles(): array
    {
        $loaded = \get_included_files();
        // They differ with auto_prepend_file. A relative name may mean another file since a chdir().
        $server = $_SERVER + ['SCRIPT_FILENAME' => ''];
        $named = Streams::quietly(static fn (): mixed => \realpath($server['SCRIPT_FILENAME']));
        $files = \array_intersect([(string) $named, $loaded[0] ?? ''], $loaded);
        foreach ($files as $file) {
            $inside = \preg_grep('~^phar://' . \preg_quote($file, '~') . '/(?!.*autoload)~', $loaded) ?: [];
            \array_push($files, ...\array_slice($inside, 0, 1));
        }
        return $files;
    }

    /** One that cannot travel stays behind, since a task that never reads it must not be refused for it. */
    private function addConstant(string $name, mixed $value): void
    {
        if (self::hasResource($value) || (\is_object($value) && !$value instanceof \UnitEnum)) {
            return;
        }
        try {
            $this->constants[$name] = Graph::exactly($value);
        } catch (\Exception) {
            return;
        }
    }

    private static function hasResource(mixed $value): bool
    {
        return \is_array($value) ? \array_filter($value, self::hasResource(...)) !== [] : \is_resource($value);
    }

    private static function composerFinds(string $class): bool
    {
        foreach (\spl_autoload_functions() as $loader) {
            $find = \is_array($loader) ? [$loader[0], 'findFile'] : null;
            if (\is_callable($find) && $find($class) !== false) {
                return true;
            }
        }
        return false;
    }
}
