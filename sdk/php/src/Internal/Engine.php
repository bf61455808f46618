<?php

declare(strict_types=1);

namespace Wproto\Internal;

/**
 * What a fork needs from PHP's engine and no PHP function offers: a way to leave the parent's objects and shutdown
 * functions alone while its own still run.
 */
final class Engine
{
    private const DESTRUCTED = 1 << 8;
    /** How many 32-bit words of the engine's globals are searched. */
    private const WORDS = 300;
    private const C = <<<'C'
        typedef struct { uint32_t references, flags; } object;
        typedef struct { union { object *object; uintptr_t bits; } *slots; uint32_t top; } store;
        typedef struct {
            uint16_t size; uint32_t api; uint8_t debug, zts; void *unused[6]; int (*begin_request)(int, int);
        } module;
        int32_t executor_globals[300];
        char module_registry[1];
        module **zend_hash_str_find(void *, const char *, size_t);
        void php_free_shutdown_functions(void);
        int kill(int, int);
        void _exit(int);
        C;

    private readonly \FFI $c;
    private readonly mixed $store;
    private readonly mixed $resetRandom;
    private readonly int $statusAt;
    /** @var array<int, int> by object id, the flag that pin() added, or 0 */
    private array $pinned = [];
    /** @var array<array-key, mixed> held so that none is freed */
    private array $resources = [];

    /** @throws \RuntimeException if this PHP cannot do it */
    public function __construct()
    {
        if (!\function_exists('pcntl_fork') || !\function_exists('pcntl_signal')) {
            throw new \RuntimeException('isolate needs the pcntl extension, which is missing or disabled');
        }
        try {
            $this->c = $c = \FFI::cdef(self::C);
        } catch (\Throwable $error) {
            throw new \RuntimeException('isolate needs the FFI extension, enabled, in a PHP without ZTS', 0, $error);
        }
        // Where these fields lie differs between builds, so each is found by a value that is put in it.
        $words = $c->executor_globals;
        $level = \error_reporting();
        $reportingAt = self::locate($words, static function (int $round): int {
            \error_reporting(0x5eed000 + $round);
            return 0x5eed000 + $round;
        });
        \error_reporting($level);
        $this->statusAt = $reportingAt + (\PHP_VERSION_ID < 80500 ? 1 : 6);
        $objects = [new \stdClass(), new \stdClass()];
        $freeListAt = self::locate($words, static function () use (&$objects): int {
            return \spl_object_id(\array_pop($objects));
        });
        $this->store = $c->cast('store *', $words + ($freeListAt - 2 - (\PHP_INT_SIZE >> 2)));
        $this->resetRandom = \extension_loaded('random')
            ? $c->zend_hash_str_find($c->module_registry, 'random', 6)[0]->begin_request
            : null;
    }

    /** Until unpin(), no object or resource that exists now is destructed or freed, here or in a fork. */
    public function pin(): void
    {
        \gc_collect_cycles();
        $this->resources = \get_resources();
        for ($id = $this->store->top - 1; $id > 0; $id--) {
            $slot = $this->store->slots[$id];
            if (($slot->bits & 1) === 0) {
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
        LastStream::$onClose = fn (): mixed => $exit($words[$this->statusAt]);
    }

    public function kill(int $pid, int $signal): void
    {
        $this->c->kill($pid, $signal);
    }

    /** @param \Closure(int): int $plant puts a new value in the field, and returns it */
    private static function locate(mixed $words, \Closure $plant): int
    {
        $places = \range(0, self::WORDS - 1);
        for ($round = 0; $round < 2; $round++) {
            $value = $plant($round);
            foreach ($places as $index => $at) {
                if ($words[$at] !== $value) {
                    unset($places[$index]);
                }
            }
        }
        return \count($places) === 1
            ? (int) \reset($places)
            : throw new \RuntimeException('isolate does not support this build of PHP ' . \PHP_VERSION);
    }
}
