<?php

declare(strict_types=1);

namespace Wproto\Internal\Thread;

use Wproto\Internal\Wire\Streams;
use Wproto\ThreadException;

/** The script's ini settings, time zone, locale and encoding at one moment. */
final class Settings
{
    /** They act on a process's output, or on a session, before any task exists. */
    private const OUTPUT = [
        'output_buffering', 'output_handler', 'zlib.output_compression', 'session.auto_start', 'auto_prepend_file',
        'auto_append_file',
    ];
    /** Under a web server, these belong to the request or the server. */
    private const WEB = '/^(max_(execution|input)_time|html_errors|implicit_flush|register_argc_argv|opcache\.)/';

    private readonly string $timeZone;
    private readonly string $locale;
    private readonly ?string $encoding;
    private readonly int $reporting;
    private readonly string $includePath;

    /** @param array<string, string> $ini those that differ from the runner's */
    public function __construct(private readonly array $ini)
    {
        $this->timeZone = \date_default_timezone_get();
        $this->locale = (string) \setlocale(\LC_ALL, '0');
        $this->encoding = \function_exists('mb_internal_encoding') ? \mb_internal_encoding() : null;
        // error_reporting() would tell of the @ before a start().
        $level = (string) \ini_get('error_reporting');
        $this->reporting = $level === '' ? \E_ALL : (int) $level;
        $this->includePath = (string) \get_include_path();
    }

    /** @return array<string, string> the script's ini settings that a task is to have */
    public static function ini(): array
    {
        /** @var array<string, string|null> $all */
        $all = \ini_get_all(null, false);
        $web = \PHP_SAPI === 'cli' ? [] : \preg_grep(self::WEB, \array_keys($all));
        $left = [...self::OUTPUT, ...$web ?: []];
        // It stands for an object of the script.
        if (($all['session.save_handler'] ?? null) === 'user') {
            $left[] = 'session.save_handler';
        }
        return \array_map(\strval(...), \array_diff_key($all, \array_flip($left)));
    }

    /** @throws ThreadException if PHP refuses one */
    public function apply(): void
    {
        // It goes last, since PHP checks the paths in other settings against it.
        $last = \array_intersect_key($this->ini, ['open_basedir' => true]);
        foreach (\array_diff_key($this->ini, $last) + $last as $name => $value) {
            // The script has had any warning already.
            $set = static fn (): bool => \ini_set($name, $value) !== false;
            if ((string) \ini_get($name) !== $value && !Streams::quietly($set)) {
                throw new ThreadException("PHP refuses to give the task the script's setting of $name");
            }
        }
        \date_default_timezone_set($this->timeZone);
        \setlocale(\LC_ALL, $this->locale);
        if ($this->encoding !== null && $this->encoding !== \mb_internal_encoding()) {
            \mb_internal_encoding($this->encoding);
        }
        \error_reporting($this->reporting);
        \set_include_path($this->includePath);
    }
}
