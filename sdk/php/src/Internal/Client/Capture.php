<?php

declare(strict_types=1);

namespace Wproto\Internal\Client;

/** What a job has printed on one stream. Text that news() has given out is dropped when its room is needed. */
final class Capture
{
    public const LIMIT = 16 << 20;

    private string $text = '';
    /** How much of the text news() has given out. */
    private int $given = 0;

    /** Keeps what fits, and says whether that was all. */
    public function add(string $bytes): bool
    {
        if (\strlen($this->text) + \strlen($bytes) > self::LIMIT && $this->given > 0) {
            [$this->text, $this->given] = [\substr($this->text, $this->given), 0];
        }
        $room = self::LIMIT - \strlen($this->text);
        $this->text .= \substr($bytes, 0, $room);
        return \strlen($bytes) <= $room;
    }

    public function text(): string
    {
        return $this->text;
    }

    /** What has come since the last call. */
    public function news(): string
    {
        $news = \substr($this->text, $this->given);
        $this->given = \strlen($this->text);
        return $news;
    }
}
