<?php

declare(strict_types=1);

namespace Wproto\Internal\Wire;

use Wproto\Exception\CancelledException;
use Wproto\Exception\JobException;
use Wproto\Exception\OutcomeException;

/** The error member of a reply. */
final class Failure extends \Exception
{
    private const MAX_CAUSES = 16;
    private const MAX_TEXT = 65536;

    /** @param array<string, mixed> $data */
    public function __construct(
        public readonly int $errorCode,
        string $message,
        public readonly array $data = [],
        ?\Throwable $previous = null,
    ) {
        parent::__construct($message, $errorCode, $previous);
    }

    public static function param(string $name, string $problem): self
    {
        return new self(Protocol::INVALID_PARAMS, "invalid params: $name $problem", ['param' => $name]);
    }

    public static function lossy(string $name, Unencodable $loss): self
    {
        $message = "invalid params: $name{$loss->path()} {$loss->getMessage()}, which PHP cannot represent";
        return new self(Protocol::INVALID_PARAMS, $message, ['param' => $name]);
    }

    public static function startUp(\Throwable $error): self
    {
        return new self(Protocol::START_FAILED, 'start-up failed: ' . $error->getMessage(), self::describe($error));
    }

    /** Maps whatever a job threw. A CancelledException counts only if this job was $cancelled. */
    public static function of(\Throwable $error, bool $cancelled = false): self
    {
        if ($error instanceof self) {
            return $error;
        }
        for ($cause = $error; $cancelled && $cause !== null; $cause = $cause->getPrevious()) {
            if ($cause instanceof CancelledException) {
                return new self(Protocol::CANCELLED, $cause->getMessage(), self::describe($cause), $error);
            }
        }
        $code = Protocol::HANDLER_ERROR;
        $data = self::describe($error);
        if ($error instanceof JobException) {
            $own = (int) $error->getCode();
            if ($own === Protocol::INVALID_PARAMS || $own < -32768 || ($own > -32000 && $own !== 0)) {
                $code = $own;
            }
            if ($error->permanent) {
                $data['permanent'] = true;
            }
            if ($error->details !== null) {
                $data['details'] = $error->details;
            }
        }
        return new self($code, $error->getMessage(), $data, $error);
    }

    /** The reverse of toJson(). */
    public static function fromJson(string $json): self
    {
        $error = (array) \json_decode($json, false, 1 << 30);
        /** @var array<string, mixed> $data */
        $data = (array) ($error['data'] ?? []);
        return new self((int) ($error['code'] ?? Protocol::HANDLER_ERROR), (string) ($error['message'] ?? ''), $data);
    }

    /** Never fails: bad UTF-8 is replaced, and what does not fit in $room bytes is cut or left out. */
    public function toJson(int $room, int $depth): string
    {
        $data = $this->data;
        if (isset($data['details'])) {
            try {
                $details = Json::inline($data['details'], $depth, 'details');
                $data['details'] = \json_decode($details, false, $depth + 1, \JSON_THROW_ON_ERROR);
            } catch (\Throwable $error) {
                $data['details'] = 'details left out: ' . $error->getMessage();
            }
        }
        $json = $this->encode($data, self::MAX_TEXT, $depth);
        if (\strlen($json) > $room) {
            unset($data['details']);
        }
        for ($length = self::MAX_TEXT; \strlen($json) > $room && $length >= 16; $length >>= 1) {
            if ($length < 256) {
                $data = \array_intersect_key($data, ['type' => 0, 'param' => 0, 'permanent' => 0]);
            }
            $json = $this->encode($data, $length, $depth);
        }
        return $json;
    }

    /** @param array<string, mixed> $data */
    private function encode(array $data, int $length, int $depth): string
    {
        $error = ['code' => $this->errorCode, 'message' => $this->getMessage()];
        if ($data !== []) {
            $error['data'] = $data;
        }
        return Json::text(self::cut($error, $length), $depth + self::MAX_CAUSES + 3);
    }

    /**
     * @param array<array-key, mixed> $members
     * @return array<array-key, mixed>
     */
    private static function cut(array $members, int $length): array
    {
        foreach ($members as $key => $value) {
            if (\is_string($value) && \strlen($value) > $length && $key !== 'details') {
                $members[$key] = \substr($value, 0, $length) . '...';
            } elseif (\is_array($value) && $key !== 'details') {
                $members[$key] = self::cut($value, $length);
            }
        }
        return $members;
    }

    /** @return array<string, mixed> */
    private static function describe(\Throwable $error, int $causes = self::MAX_CAUSES): array
    {
        $data = [
            'type' => \get_debug_type($error),
            'file' => $error->getFile(),
            'line' => $error->getLine(),
            'trace' => $error->getTraceAsString(),
        ];
        $cause = $error->getPrevious();
        // A chain that is cut short still ends in its root.
        while ($causes === 1 && $cause?->getPrevious() !== null) {
            $cause = $cause->getPrevious();
        }
        if ($error instanceof OutcomeException) {
            $data['cause'] = ['message' => $error->getMessage(), 'code' => $error->getCode()] + $error->data;
        } elseif ($cause !== null && $causes > 0) {
            $data['cause'] = ['message' => $cause->getMessage()] + self::describe($cause, $causes - 1);
        }
        return $data;
    }
}
