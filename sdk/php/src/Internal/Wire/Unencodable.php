<?php

declare(strict_types=1);

namespace Wproto\Internal\Wire;

/** Says what is wrong with one part of a value, and gathers that part's path on its way out. */
final class Unencodable extends \Exception
{
    private const MAX_PATH = 200;

    private string $path = '';

    public function within(int|string $key): self
    {
        $step = match (true) {
            \is_int($key) => "[$key]",
            \preg_match('/^[A-Za-z_]\w*$/D', $key) === 1 => ".$key",
            default => '[' . Json::text($key) . ']',
        };
        $this->path = $step . $this->path;
        return $this;
    }

    /** The path from the whole value, as in ".rows[2].price". */
    public function path(): string
    {
        return \strlen($this->path) > self::MAX_PATH ? \substr($this->path, 0, self::MAX_PATH) . '...' : $this->path;
    }
}
