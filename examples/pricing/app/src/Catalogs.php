<?php

declare(strict_types=1);

namespace Shop;

use PDO;
use Wproto\Exception\JobException;

/** One connection for each tenant, kept between jobs. */
final class Catalogs
{
    public const TENANTS = ['acme', 'globex'];

    /** @var array<string, array{PDO, int}> the connection, and the inode that it has open */
    private array $open = [];

    public function __construct(private readonly string $dir)
    {
    }

    public function connection(string $tenant): PDO
    {
        if (!in_array($tenant, self::TENANTS, true)) {
            throw new JobException('unknown tenant', 404, permanent: true);
        }
        // A SQLite connection goes stale when its file is replaced. With a database server, ping it here.
        $path = "$this->dir/$tenant.sqlite";
        clearstatcache();
        $inode = fileinode($path);
        if (($this->open[$tenant][1] ?? null) !== $inode) {
            $db = new PDO("sqlite:$path", options: [PDO::SQLITE_ATTR_OPEN_FLAGS => PDO::SQLITE_OPEN_READONLY]);
            $this->open[$tenant] = [$db, $inode];
        }
        return $this->open[$tenant][0];
    }

    public function disconnect(): void
    {
        $this->open = [];
    }
}
