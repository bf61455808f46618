<?php

declare(strict_types=1);

namespace Wproto\Internal\Thread;

use Wproto\Internal\Client\Launch;
use Wproto\Internal\Wire\Streams;
use Wproto\ThreadException;

/**
 * The PHP that runs tasks. It starts from the script's ini files, and is then asked what it has. Only if that is not
 * the script's extensions and start-up settings does it start again, with flags. So no setting that a task can take
 * as it starts, such as one with a password, is on a command line.
 */
final class Interpreter
{
    /** What the runner needs for itself. A task gets the script's values, except for those in Settings::OUTPUT. */
    private const OWN = [
        'memory_limit' => '-1', 'max_execution_time' => '0', 'open_basedir' => '', 'display_errors' => 'stderr',
        'serialize_precision' => '-1', 'output_handler' => '', 'zlib.output_compression' => '0',
        'session.auto_start' => '0',
    ];
    /** They claim to be changeable at run time, but are so in one direction only. */
    private const ONE_WAY = ['zend.assertions', 'phar.readonly', 'phar.require_hash', 'opcache.enable'];
    /** Web servers register these as extensions. */
    private const SERVERS = ['cgi-fcgi', 'cli_server', 'apache2handler', 'litespeed', 'frankenphp', 'uwsgi', 'unit'];

    /** Whether it can run each task in a fork. */
    private bool $forks = false;
    /** Why it cannot, though it has the extensions for that. */
    private ?string $refusal = null;
    /** @var array<string, string> its own values of the settings that a task can change */
    private array $changeable = [];
    /** @var list<string> for its -d flags */
    private array $entries = [];
    /** @var list<string> */
    private readonly array $extensions;

    /**
     * @param \Closure(self): string $describe starts command(), and returns what describe() gives there
     * @throws ThreadException if it cannot be given one of the script's extensions
     */
    public function __construct(\Closure $describe)
    {
        $this->extensions = \get_loaded_extensions();
        // An extension brings settings, and a setting can take ini_set() away. No flag is given twice, so this ends.
        do {
            [$extensions, $fixed] = $this->learn($describe($this));
            $news = \array_diff(self::entriesFor($extensions, $fixed), $this->entries);
            \array_push($this->entries, ...$news);
        } while ($news !== []);
        $missing = \implode(', ', self::missing($extensions));
        if ($missing !== '') {
            throw new ThreadException(Launch::php() . " cannot load these extensions of the script: $missing");
        }
        if ($this->refusal !== null) {
            Streams::log("warn: each thread starts a new PHP, which is slower than a fork, because $this->refusal");
        }
    }

    /** In the runner: what it has, as text. */
    public static function describe(bool $forks, ?string $refusal = null): string
    {
        $fixed = $changeable = [];
        /** @var array<string, array{local_value: string|null, access: int}> $all */
        $all = \ini_get_all();
        foreach ($all as $name => ['local_value' => $value, 'access' => $access]) {
            if (($access & \INI_USER) !== 0 && \function_exists('ini_set') && !\in_array($name, self::ONE_WAY, true)) {
                $changeable[$name] = (string) $value;
            } else {
                $fixed[$name] = (string) $value;
            }
        }
        return \base64_encode(\serialize([$forks, $refusal, \get_loaded_extensions(), $fixed, $changeable]));
    }

    /** False once the script has loaded another extension. */
    public function isCurrent(): bool
    {
        return $this->extensions === \get_loaded_extensions();
    }

    /** @return array<string, string> the settings that a task has to change, to have those that the script has now */
    public function changes(): array
    {
        return \array_diff_assoc(\array_intersect_key(Settings::ini(), $this->changeable), $this->changeable);
    }

    /**
     * @param 'serve'|'describe' $entry the method of TaskWorker to run
     * @return list<string>
     */
    public function command(string $entry): array
    {
        $file = \php_ini_loaded_file();
        $command = [Launch::php(), ...($file === false ? (self::scanned() === [] ? ['-n'] : []) : ['-c', $file])];
        foreach ([...\array_map(self::entry(...), \array_keys(self::OWN), self::OWN), ...$this->entries] as $setting) {
            \array_push($command, '-d', $setting);
        }
        // PHP takes no file in a PHAR as its script. With -r it also runs no auto_prepend_file.
        $archive = Archives::holding(__FILE__);
        $code = $archive === null ? '' : 'Phar::loadPhar(' . \var_export($archive, true) . ');';
        $code .= 'require ' . \var_export(\dirname(__DIR__, 3) . '/autoload.php', true) . ';';
        return [...$command, '-r', $code . TaskWorker::class . "::$entry();"];
    }

    /** @return array<string, string> the variables that command() needs */
    public function environment(): array
    {
        return ['PHP_INI_SCAN_DIR' => \implode(':', \array_unique(\array_map(\dirname(...), self::scanned())))];
    }

    /** @return array{list<string>, array<string, string>} its extensions, and the settings that a task cannot change */
    private function learn(string $description): array
    {
        /** @var array{bool, string|null, list<string>, array<string, string>, array<string, string>} $parts */
        $parts = \unserialize((string) \base64_decode($description, true), ['allowed_classes' => false]);
        [$this->forks, $this->refusal, $extensions, $fixed, $this->changeable] = $parts;
        return [$extensions, $fixed];
    }

    /**
     * What gives the script's extensions and settings to a PHP that has these.
     *
     * @param list<string> $extensions
     * @param array<string, string> $fixed
     * @return list<string>
     */
    private static function entriesFor(array $extensions, array $fixed): array
    {
        $differing = \array_diff_assoc(\array_intersect_key(Settings::ini(), $fixed), $fixed);
        // Results are exact only with the runner's own, which it could not get back.
        unset($differing['serialize_precision']);
        $entries = \array_map(self::entry(...), \array_keys($differing), $differing);
        foreach (self::missing($extensions) as $name) {
            $entries[] = self::entry('extension', self::library($name));
        }
        return $entries;
    }

    /**
     * Debuggers and caches, which are Zend extensions, come only through the ini files.
     *
     * @param list<string> $loaded
     * @return array<int, string>
     */
    private static function missing(array $loaded): array
    {
        $ignored = \array_map(\strtolower(...), [...$loaded, ...self::SERVERS, ...\get_loaded_extensions(true)]);
        $isMissing = static fn (string $name): bool => !\in_array(\strtolower($name), $ignored, true);
        return \array_filter(\get_loaded_extensions(), $isMissing);
    }

    /** An extension's file, where the system tells, or else the name that PHP looks for in its extension_dir. */
    private static function library(string $extension): string
    {
        $name = \strtolower($extension);
        $maps = (string) Streams::quietly(static fn (): mixed => \file_get_contents('/proc/self/maps'));
        $found = [];
        \preg_match('~ (/.*/' . \preg_quote($name, '~') . '\.so)$~m', $maps, $found);
        return $found[1] ?? $name;
    }

    /** @return list<string> the ini files that were found in directories */
    private static function scanned(): array
    {
        $files = \trim((string) \php_ini_scanned_files());
        return $files === '' ? [] : \explode(",\n", $files);
    }

    private static function entry(string $name, string $value): string
    {
        return "$name=\"" . \addcslashes($value, '\\"$') . '"';
    }

    public function canFork(): bool
    {
        return $this->forks;
    }
}
