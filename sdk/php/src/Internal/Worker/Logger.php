<?php

declare(strict_types=1);

namespace Wproto\Internal\Worker;

use Psr\Log\AbstractLogger;
use Psr\Log\InvalidArgumentException;
use Psr\Log\LoggerInterface;
use Wproto\Internal\Wire\Record;

/** A PSR-3 logger, with a signature that fits psr/log 1, 2 and 3. */
final class Logger extends AbstractLogger implements LoggerInterface
{
    /** @param \Closure(Record): void $send */
    public function __construct(private readonly \Closure $send)
    {
    }

    /** @param array<array-key, mixed> $context */
    public function log(mixed $level, mixed $message, array $context = []): void
    {
        $text = (string) $message;
        $values = [];
        foreach ($context as $name => $value) {
            if (\str_contains($text, '{' . $name . '}')) {
                $values['{' . $name . '}'] = Record::show($value);
            }
        }
        try {
            $name = \is_string($level) ? $level : \get_debug_type($level);
            $record = new Record($name, \strtr($text, $values), $context);
        } catch (\InvalidArgumentException $error) {
            throw new InvalidArgumentException($error->getMessage());
        }
        ($this->send)($record);
    }
}
