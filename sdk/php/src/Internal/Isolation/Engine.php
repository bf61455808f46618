<?php

declare(strict_types=1);

namespace Wproto\Internal\Isolation;

/**
 * What a fork needs from PHP's engine and no PHP function offers: a way to leave the parent's objects and shutdown
 * functions alone while its own still run.
 *
 * PHP does not promise where the engine's fields lie. So the constructor, which only reads, has PHP change each of
 * them in a known way, and refuses a build in which the change does not show where it is expected.
 */
final class Engine
{
    public const DECLARATIONS = <<<'C'
        typedef struct { uint32_t references, flags; } object;
        typedef union { object *object; uintptr_t bits; } slot;
        typedef struct { slot *slots; uint32_t top, size; int32_t free; } store;
        typedef struct {
            uint16_t size; uint32_t api; uint8_t debug, zts; void *settings, *needs; char *name;
            void *functions, *begin, *end; int (*begin_request)(int, int); void *end_request, *info; char *version;
        } module;
        int32_t executor_globals[300];
        char module_registry[1];
        module **zend_hash_str_find(void *, const char *, size_t);
        int zend_eval_string_ex(const char *, void *, const char *, bool);
        void php_free_shutdown_functions(void);
        int kill(int, int);
        void _exit(int);
        int pipe(int *);
        ssize_t write(int, const void *, size_t);
        int close(int);
        C;
    private const DESTRUCTED = 1 << 8;
    /** Set in a slot that holds no object. */
    private const VACANT = 1;
    private const SPARE = 32;

    /**
     * Never freed: PHP's code remembers a field by the address of its type, so it would read a freed field
     * if a later type took that address.
     *
     * @var array<string, \FFI> by declarations
     */
    private static array $bindings = [];

    private readonly \FFI $c;
    private readonly mixed $store;
    private readonly mixed $resetRandom;
    private readonly int $statusAt;
    /** @var array<int, int> by object id, the flag that pin() added, or 0 */
    private array $pinned = [];
    /** @var array<array-key, mixed> held so that none is freed */
    private array $resources = [];

    /**
     * @throws \UnexpectedValueException if a field has moved
     * @throws \RuntimeException if this PHP lacks what it takes
     */
    public function __construct(string $declarations = self::DECLARATIONS)
    {
        if (!\function_exists('pcntl_fork') || !\function_exists('pcntl_signal')) {
            throw new \RuntimeException('isolate needs the pcntl extension, which is missing or disabled');
        }
        try {
            $this->c = self::$bindings[$declarations] ??= \FFI::cdef($declarations);
        } catch (\Throwable $error) {
            $message = "isolate needs the FFI extension, enabled, in a PHP without ZTS: {$error->getMessage()}";
            throw new \RuntimeException($message, 0, $error);
        }
        // A collection would free objects in the middle of a proof.
        $collecting = \gc_enabled();
        \gc_disable();
        try {
            $this->statusAt = $this->findStatus();
            $this->store = $this->findStore();
            $this->proveTop();
            $this->proveObjects();
            $this->resetRandom = \extension_loaded('random') ? $this->findResetRandom() : null;
        } finally {
            if ($collecting) {
                \gc_enable();
            }
        }
    }

    /** Until unpin(), no object or resource that exists now is destructed or freed, here or in a fork. */
    public function pin(): void
    {
        \gc_collect_cycles();
        $this->resources = \get_resources();
        for ($id = $this->store->top - 1; $id > 0; $id--) {
            $slot = $this->store->slots[$id];
            if (($slot->bits & self::VACANT) === 0) {
                $object = $slot->object;
                $this->pinned[$id] = ~$object->flags & self::DESTRUCTED;
                $object->references += 1;
                $object->flags |= self::DESTRUCTED;
                // This is an object too, and must not vanish from a slot that is being read.
                unset($object);
            }
        }
    }

    public function unpin(): void
    {
        foreach ($this->pinned as $id => $flag) {
            $object = $this->store->slots[$id]->object;
            $object->flags &= ~$flag;
            // An object with no other reference is left for PHP's shutdown.
            $object->references = \max(1, $object->references - 1);
        }
        $this->pinned = $this->resources = [];
    }

    /** In a new fork: drops the parent's shutdown functions and random state, and sets how the process ends. */
    public function detach(): void
    {
        $this->c->php_free_shutdown_functions();
        if ($this->resetRandom !== null) {
            ($this->resetRandom)(0, 0);
        }
        \mt_srand();
        $exit = $this->c->_exit;
        $words = $this->c->executor_globals;
        LastStream::onClose(fn (): mixed => $exit($words[$this->statusAt]));
    }

    public function kill(int $pid, int $signal): void
    {
        $this->c->kill($pid, $signal);
    }

    private function findStatus(): int
    {
        // In code that is run this way, exit() sets the status and ends only that code.
        $exit = function (int $status): int {
            $this->c->zend_eval_string_ex("exit($status);", null, 'wproto', true);
            return $status;
        };
        try {
            return $this->locate('the exit status', static fn (int $round): int => $exit(0x5eed000 + $round));
        } finally {
            $exit(0);
        }
    }

    /** The table of objects is found by its field that names the slot vacated last. */
    private function findStore(): mixed
    {
        $objects = [new \stdClass(), new \stdClass()];
        $freeAt = $this->locate('the table of objects', static function () use (&$objects): int {
            return \spl_object_id(\array_pop($objects));
        });
        $before = $this->c->type('store')->getStructFieldOffset('free') >> 2;
        return $this->c->cast('store *', $this->c->executor_globals + ($freeAt - $before));
    }

    /**
     * Once no slot is vacant, each new object raises the top. This leaves SPARE slots vacant, so that the list does
     * not grow, and so move, while one of its slots is being read: FFI's own values are objects too.
     */
    private function proveTop(): void
    {
        // The memory of the objects that vacated the slots may have gone to other uses since.
        $limit = \function_exists('ini_set') ? \ini_set('memory_limit', '-1') : false;
        $objects = [];
        while ($this->store->free > 0) {
            $objects[] = new \stdClass();
        }
        $follows = true;
        for ($round = 0; $round < self::SPARE; $round++) {
            $objects[] = $object = new \stdClass();
            $follows = $follows && $this->store->top === \spl_object_id($object) + 1;
        }
        unset($objects, $object);
        if ($limit !== false) {
            \gc_mem_caches();
            \ini_set('memory_limit', $limit);
        }
        self::expect($follows, 'the number of objects');
    }

    /** Follows one object through its life. */
    private function proveObjects(): void
    {
        $probe = new class () {
            public ?\Closure $onDestruct = null;

            public function __destruct()
            {
                $this->onDestruct?->__invoke();
            }
        };
        self::expect($this->isReadable($this->store->slots, 1), 'the list of objects');
        $slot = $this->store->slots[\spl_object_id($probe)];
        self::expect($this->isReadable(\FFI::addr($slot), \FFI::sizeof($slot)), 'the list of objects');
        $object = $slot->object;
        self::expect($this->isReadable($object, $this->c->type('object')->getSize()), 'the list of objects');
        $vacant = [$slot->bits & self::VACANT];

        $alone = $object->references;
        $holders = [$probe, $probe];
        self::expect([$alone, $object->references] === [1, 1 + \count($holders)], "an object's count of references");

        $flags = [$object->flags & self::DESTRUCTED];
        $probe->onDestruct = static function () use (&$flags, $object): void {
            $flags[] = $object->flags & self::DESTRUCTED;
        };
        unset($holders, $probe);
        $vacant[] = $slot->bits & self::VACANT;
        self::expect($flags === [0, self::DESTRUCTED], "an object's set of flags");
        self::expect($vacant === [0, self::VACANT], 'the mark of a vacant slot');
    }

    /** A function cannot be watched, so it is taken only if the module's name and version lie on either side of it. */
    private function findResetRandom(): mixed
    {
        $module = $this->c->zend_hash_str_find($this->c->module_registry, 'random', 6)[0];
        $what = 'the random extension';
        self::expect($this->holdsText($module->name, 'random'), $what);
        self::expect($this->holdsText($module->version, (string) \phpversion('random')), $what);
        return $module->begin_request;
    }

    /**
     * Returns the one 32-bit word of the engine's globals that takes both values.
     *
     * @param \Closure(int): int $plant has PHP put a new value in the field, and returns it
     */
    private function locate(string $what, \Closure $plant): int
    {
        $words = $this->c->executor_globals;
        $places = \range(0, \count($words) - 1);
        for ($round = 0; $round < 2; $round++) {
            $value = $plant($round);
            foreach ($places as $index => $at) {
                if ($words[$at] !== $value) {
                    unset($places[$index]);
                }
            }
        }
        self::expect(\count($places) === 1, $what);
        return (int) \reset($places);
    }

    private function holdsText(mixed $pointer, string $text): bool
    {
        $size = \strlen($text) + 1;
        return $this->isReadable($pointer, $size) && \FFI::string($pointer, $size) === "$text\0";
    }

    /** Has the kernel try the address: a bad one fails a write, where reading it here would crash. */
    private function isReadable(mixed $pointer, int $size): bool
    {
        $ends = $this->c->new('int[2]');
        $failed = $this->c->pipe($ends);
        if ($failed !== 0) {
            throw new \RuntimeException('isolate cannot start: no descriptor is left for a pipe (ulimit -n)');
        }
        $written = $this->c->write($ends[1], $pointer, $size);
        $this->c->close($ends[0]);
        $this->c->close($ends[1]);
        return $written === $size;
    }

    private static function expect(bool $seen, string $what): void
    {
        if (!$seen) {
            throw new \UnexpectedValueException(
                'isolate does not support this build of PHP ' . \PHP_VERSION
                . ": $what is not where the SDK expects it in memory. Upgrade the SDK, or run without isolate",
            );
        }
    }
}
