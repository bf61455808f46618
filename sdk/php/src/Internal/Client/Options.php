<?php

declare(strict_types=1);

namespace Wproto\Internal\Client;

use Wproto\Internal\Wire\Json;

/** The named options of a job, as docs/php-host.md lists them. */
final class Options
{
    public const CREDIT = 256 << 10;

    /**
     * @param (callable(int|float, int|float|null, string): mixed)|null $onProgress done, total and message
     * @param (callable(string, string, array<array-key, mixed>): mixed)|null $onLog level, message and fields
     * @param (callable(string, string): mixed)|null $onOutput "stdout" or "stderr", and the bytes
     */
    public function __construct(
        public readonly ?float $timeout = null,
        public readonly ?string $name = null,
        public readonly ?string $tag = null,
        public readonly ?string $pool = null,
        public readonly bool $watch = false,
        public readonly bool $capture = false,
        public readonly ?string $outputFile = null,
        public readonly mixed $onProgress = null,
        public readonly mixed $onLog = null,
        public readonly mixed $onOutput = null,
        public readonly ?string $id = null,
    ) {
        if ($timeout !== null && !($timeout > 0 && $timeout < 1e9)) {
            throw new \InvalidArgumentException("timeout must be a positive number of seconds or null, not $timeout");
        }
    }

    /** @param array<array-key, mixed> $options by name */
    public static function of(array $options): self
    {
        return new self(...$options);
    }

    /**
     * The text that follows a request's params.
     *
     * @param array<string, mixed> $more other members of meta
     */
    public function tail(bool $stream, array $more): string
    {
        $output = $this->capture || $this->onOutput !== null;
        $meta = \array_filter($more + [
            'timeout' => $this->timeout === null ? null : (int) \ceil($this->timeout * 1000),
            'id' => $this->id,
            'name' => $this->name,
            'tag' => $this->tag,
            'pool' => $this->pool,
            'watch' => $this->watch,
            'output' => $output,
            'credit' => $output || $stream ? self::CREDIT : null,
            'list' => $output && !$stream,
            'output_file' => $this->outputFile === null ? null : Launch::absolute($this->outputFile),
        ], static fn (mixed $value): bool => $value !== null && $value !== false);
        foreach ($meta as $name => $value) {
            if (\is_string($value) && \preg_match('//u', $value) !== 1) {
                throw new \InvalidArgumentException("the job's $name is not UTF-8, so JSON cannot carry it");
            }
        }
        return $meta ? ',"meta":' . Json::text($meta) : '';
    }
}
