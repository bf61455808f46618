<?php

declare(strict_types=1);

namespace Wproto\Internal\Worker;

use Wproto\Exception\CancelledException;

/** Finds the place where SIGTERM or a cancellation interrupted the application. */
final class Interruption
{
    /** An exception that seems to have been thrown where the signal came. */
    public static function exception(): CancelledException
    {
        $error = new CancelledException('cancelled by SIGTERM');
        return self::place($error, $error->getTrace());
    }

    /** An exception that seems to have been thrown where the fiber waits. */
    public static function ofWait(\Fiber $fiber): CancelledException
    {
        $trace = (new \ReflectionFiber($fiber))->getTrace(\DEBUG_BACKTRACE_IGNORE_ARGS);
        return self::place(new CancelledException(), $trace);
    }

    /** In the signal's handler: whether the code that it interrupted is a handler's, with none of the SDK's between. */
    public static function isInHandler(): bool
    {
        /** @var list<array{class?: string, function?: string, file?: string}> $trace */
        $trace = \debug_backtrace(\DEBUG_BACKTRACE_IGNORE_ARGS);
        $interrupted = null;
        foreach ($trace as $index => $frame) {
            $class = $frame['class'] ?? '';
            $interrupted ??= $class === Server::class ? $index : null;
            if ($interrupted !== null && self::isOurs($frame['file'] ?? '')) {
                $caller = ($trace[$index + 1]['class'] ?? '') . '::' . ($trace[$index + 1]['function'] ?? '');
                return $index > $interrupted
                    && \in_array($caller, [Application::class . '::run', Items::class . '::each'], true);
            }
        }
        return false;
    }

    /** @param array<array-key, mixed> $trace */
    private static function place(CancelledException $error, array $trace): CancelledException
    {
        /** @var array{file?: string, line?: int} $frame */
        foreach ($trace as $index => $frame) {
            if (isset($frame['file'], $frame['line']) && !self::isOurs($frame['file'])) {
                $place = ['file' => $frame['file'], 'line' => $frame['line']];
                foreach ($place + ['trace' => \array_slice($trace, (int) $index + 1)] as $name => $value) {
                    (new \ReflectionProperty(\Exception::class, $name))->setValue($error, $value);
                }
                break;
            }
        }
        return $error;
    }

    private static function isOurs(string $file): bool
    {
        return \str_starts_with($file, \dirname(__DIR__, 2) . '/');
    }
}
