<?php

declare(strict_types=1);

namespace Wproto\Exception;

/** A job that did not complete, or a pool that did not start. getCode() is the protocol's code, or the handler's. */
final class OutcomeException extends \RuntimeException
{
    /** @var 'failed'|'crashed'|'timeout'|'cancelled'|'rejected' */
    public readonly string $status;
    public readonly ?int $exitCode;
    /** A name such as "SIGKILL". */
    public readonly ?string $signal;

    /** @param array<array-key, mixed> $data the error's type, file, line, trace, cause, details, stderr and so on */
    public function __construct(string $message, int $code, public readonly array $data = [])
    {
        parent::__construct($message, $code);
        $this->status = match ($code) {
            -32050 => 'crashed',
            -32051 => 'timeout',
            -32052 => 'cancelled',
            -32040, -32041, -32042, -32053, -32054, -32055, -32056, -32057 => 'rejected',
            default => 'failed',
        };
        [$exitCode, $signal] = [$data['exit_code'] ?? null, $data['signal'] ?? null];
        $this->exitCode = \is_int($exitCode) ? $exitCode : null;
        $this->signal = \is_string($signal) ? $signal : null;
    }

    /** Makes the code readable as a property, like the rest. */
    public function __get(string $name): int
    {
        return $name === 'code' ? (int) $this->getCode() : throw new \LogicException("there is no property $name");
    }
}
