<?php

declare(strict_types=1);

namespace Wproto\Internal\Thread;

/** PHARs. A process can open the files in one by its alias, or if its name lacks ".phar", only once it has loaded it. */
final class Archives
{
    private const SCHEME = 'phar://';

    /** @var array<string, true> by path, those that this process is known to have loaded */
    private static array $loaded = [];

    /** The path of the archive that a file is in, if any. */
    public static function holding(string $file): ?string
    {
        if (!\str_starts_with($file, self::SCHEME)) {
            return null;
        }
        for ($path = \substr($file, \strlen(self::SCHEME)); $path !== \dirname($path); $path = \dirname($path)) {
            if (isset(self::$loaded[$path]) || Sources::isFile($path)) {
                self::$loaded[$path] = true;
                return $path;
            }
        }
        return null;
    }

    /** @return list<string> those that the script has run code from */
    public static function inUse(): array
    {
        \array_map(self::holding(...), \preg_grep('~^' . self::SCHEME . '~', \get_included_files()) ?: []);
        return \array_keys(self::$loaded);
    }

    /** @param list<string> $paths */
    public static function load(array $paths): void
    {
        foreach ($paths as $path) {
            \Phar::loadPhar($path);
            self::$loaded[$path] = true;
        }
    }
}
