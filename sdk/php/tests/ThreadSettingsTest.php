<?php

declare(strict_types=1);

namespace Wproto\Tests;

/** A task behaves as it would in the script, however that was started. */
final class ThreadSettingsTest extends ThreadCase
{
    private const BOTH = <<<'PHP'
        function apart(string $function) {
            $t = new Thread(new Call($function));
            $t->start(detached: true);
            return done($t);
        }
        function everywhere(string $function) { say(("App\\$function")(), done(go($function)), apart($function)); }

        PHP;

    /**
     * @requires extension pcntl
     * @requires extension ffi
     */
    public function testAPhpThatTheEngineRefusesIsReported(): void
    {
        exec('cd ' . escapeshellarg(dirname(__DIR__)) . ' && cp -R autoload.php src ' . escapeshellarg($this->dir));
        $edit = fn ($file, $from, $to) => file_put_contents($file, str_replace($from, $to, file_get_contents($file)));
        $edit("$this->dir/src/Internal/Isolation/Engine.php", 'top, size;', 'size, top;');
        $this->write('function one() { return 1; } say(done(go("one")), done(go("one")));');
        $edit("$this->dir/main.php", dirname(__DIR__), $this->dir);
        $this->assertSame([1, 1], $this->php(['main.php']));
        $warning = '/each thread starts a new PHP.* the number of objects is not where/';
        $this->assertSame(1, preg_match_all($warning, file_get_contents("$this->dir/stderr")));
    }

    /** @dataProvider runners */
    public function testTheScriptChangesSettingsAndHasFlags(array $flags): void
    {
        $odd = 'a "b" \\ ${c}; d';
        $flags = [...$flags, '-d', 'memory_limit=777M', '-d', 'zend.assertions=1', '-d', 'phar.readonly=0'];
        $flags = [...$flags, '-d', 'short_open_tag=0', '-d', "sendmail_path='$odd'"];
        [$here, $attached, $detached] = $this->script(self::BOTH . <<<'PHP'
            function look() {
                $all = ini_get_all(null, false);
                unset($all['error_reporting'], $all['zlib.output_compression']);
                return [array_map(strval(...), $all), date('e'), setlocale(LC_ALL, '0'), error_reporting(), "" . pi()];
            }
            done(go('look'));
            ini_set('precision', '5');
            ini_set('user_agent', 'later');
            set_time_limit(500);
            error_reporting(E_ERROR);
            date_default_timezone_set('Asia/Tokyo');
            setlocale(LC_ALL, 'C.UTF-8');
            everywhere('look');
            PHP, flags: $flags);
        [$ini, $zone] = $here;
        $this->assertSame(['777M', $odd, 'Asia/Tokyo'], [$ini['memory_limit'], $ini['sendmail_path'], $zone]);
        $this->assertSame([$here, $here], [$attached, $detached]);
    }

    public function testTheScriptHasItsOwnIniFileAndExtensions(): void
    {
        $shared = self::library('tokenizer') && self::library('ctype');
        $extensions = $shared ? "extension=tokenizer\n" : '';
        $shared && copy(self::library('ctype'), "$this->dir/ctype.so");
        file_put_contents("$this->dir/own.ini", "{$extensions}app.mode=live\nauto_prepend_file=first.php\n");
        file_put_contents("$this->dir/first.php", '<?php $GLOBALS["first"] = getmypid();');
        $flags = ['-c', 'own.ini', ...$shared ? ['-d', "extension=$this->dir/ctype.so"] : []];
        [$here, $attached, $detached] = $this->script(self::BOTH . <<<'PHP'
            function look() {
                $ranFirst = $GLOBALS['first'] === getmypid();
                return [get_cfg_var('app.mode'), ctype_digit('1'), $ranFirst, get_loaded_extensions()];
            }
            everywhere('look');
            PHP, ['PHP_INI_SCAN_DIR' => '/nowhere'], $flags);
        $this->assertSame(['live', true, true], array_slice($here, 0, 3));
        $this->assertSame([$here, $here], [$attached, $detached]);
    }

    public function testASettingWithAPasswordIsInNoCommandLine(): void
    {
        $this->assertSame(['2retnuh', ''], $this->script(self::BOTH . <<<'PHP'
            function look() { return strrev(ini_get('user_agent')); }
            ini_set('user_agent', 'hunter2');
            say(apart('look'), (string) shell_exec('grep -rl hunter2 state'));
            PHP));
    }

    public function testTheBootstrapFileOverrulesOnlyAScriptThatDidNotRunIt(): void
    {
        file_put_contents("$this->dir/boot.php", '<?php date_default_timezone_set("Europe/Oslo"); const BOOT = 1;');
        $this->assertSame(['Europe/Oslo', 1, 'Asia/Tokyo'], $this->script(<<<'PHP'
            function zone() { return date('e'); }
            function boot() { return \BOOT; }
            function nested() { return done(go('boot')); }
            Thread::setBootstrap('boot.php');
            $before = [done(go('zone')), done(go('nested'))];
            require 'boot.php';
            date_default_timezone_set('Asia/Tokyo');
            say(...$before, ...[done(go('zone'))]);
            PHP));
    }

    /** @dataProvider runners */
    public function testTheScriptRoundsFloats(array $flags): void
    {
        $this->assertSame([true, true, '5', true], $this->script(<<<'PHP'
            const THIRD = 1 / 3;
            function back($held) { return [$held, THIRD, 2.0, -0.0, PHP_INT_MIN, 5e-324, 1e308]; }
            final class Args implements Runnable { public function run(array $args) { return $args; } }
            $same = [];
            foreach ([false, true] as $detached) {
                $t = new Thread(new Call('back', [0.1 + 0.2]));
                $t->start(detached: $detached);
                $args = new Thread(new Args());
                $args->start([1700000000.123456, PHP_INT_MAX, 1e25, 3.0, [THIRD]], detached: $detached);
                $same[] = done($t) === back(0.1 + 0.2)
                    && done($args) === ['1700000000.123456', '9223372036854775807', '1.0E+25', '3', [THIRD]];
            }
            $manager = new \Wproto\ThreadManager();
            $echo = $manager->await($manager->spawnProcessCommand(
                'sh', ['-c', 'echo $0 $AT', 1700000000.123456], ['env' => ['AT' => 0.1234567]],
            )->getId());
            say(...$same, ...[ini_get('serialize_precision'), $echo['stdout'] === "1700000000.123456 0.1234567\n"]);
            PHP, flags: [...$flags, '-d', 'precision=5', '-d', 'serialize_precision=5']));
    }

    /** @dataProvider runners */
    public function testTheScriptIsUnderOpenBasedir(array $flags): void
    {
        $allowed = "$this->dir:" . dirname(__DIR__);
        $binary = getenv('WPROTO_BIN');
        $env = ['WPROTO_BIN' => basename($binary), 'PATH' => '/nowhere:' . dirname($binary) . ':' . getenv('PATH')];
        $this->assertSame(array_fill(0, 3, [$allowed, false]), $this->script(self::BOTH . <<<'PHP'
            set_error_handler(fn ($level, $text) => error_reporting() & $level ? throw new \Exception($text) : true);
            function look() { return [ini_get('open_basedir'), @is_dir('/usr')]; }
            everywhere('look');
            PHP, $env, [...$flags, '-d', "open_basedir=$allowed"]));
        $this->assertStringEqualsFile("$this->dir/stderr", '');
    }

    /**
     * @dataProvider archives
     * @requires extension phar
     */
    public function testTheScriptIsAPhar(string $name): void
    {
        $this->write(self::BOTH . <<<'PHP'
            function look() { return [\BOOT, file_get_contents(__DIR__ . '/a'), file_get_contents('phar://app/a')]; }
            function nested() { return done(go('look')); }
            require __DIR__ . '/boot.php';
            Thread::setBootstrap(__DIR__ . '/boot.php');
            everywhere('nested');
            PHP);
        $this->php(['-d', 'phar.readonly=0', '-r', <<<'PHP'
            $phar = new Phar('built.phar', 0, 'app');
            $phar->buildFromDirectory($argv[1], '~^' . preg_quote($argv[1]) . '/(src/|autoload)~');
            $phar['main.php'] = str_replace("'$argv[1]/", "__DIR__ . '/", file_get_contents('main.php'));
            $phar['boot.php'] = '<?php const BOOT = 1;';
            $phar['a'] = 'A';
            $phar->setStub('<?php Phar::mapPhar("app"); require "phar://app/main.php"; __HALT_COMPILER();');
            echo json_encode([rename('built.phar', $argv[2]), unlink('main.php')]);
            PHP, dirname(__DIR__), $name]);
        $this->assertSame(array_fill(0, 3, [1, 'A', 'A']), $this->php([$name]));
    }

    public static function archives(): array
    {
        return [['app.phar'], ['tool']];
    }

    /** @requires extension mbstring */
    public function testTheScriptSetsAnEncoding(): void
    {
        $this->assertSame([2], $this->script(<<<'PHP'
            function length() { return mb_strlen("\u{e9}"); }
            mb_internal_encoding('ISO-8859-1');
            say(done(go('length')));
            PHP));
    }

    public function testTheScriptLimitsUnserialize(): void
    {
        $this->assertSame([[[[1]]]], $this->script(<<<'PHP'
            function back($held) { return $held; }
            ini_set('unserialize_max_depth', '2');
            say(done(go('back', [[[1]]])));
            PHP));
    }

    public function testTheScriptHasConstantsThatCannotTravel(): void
    {
        $this->assertSame([[false, false, true]], $this->script(<<<'PHP'
            enum Size { case Small; }
            define('HOOKS', [fn () => 1]);
            define('STREAMS', ['out' => STDOUT]);
            const SIZES = [[Size::Small, null]];
            function look() { return [defined('HOOKS'), defined('STREAMS'), SIZES === [[Size::Small, null]]]; }
            say(done(go('look')));
            PHP));
    }

    public function testTheScriptHasNoIniFileAndSoMayLackTheTokenizer(): void
    {
        [$hasTokenizer, $outcome] = $this->script(<<<'PHP'
            function look() { return php_ini_loaded_file() ?: 'no ini file'; }
            try { $outcome = done(go('look')); } catch (ThreadException $e) { $outcome = $e->getMessage(); }
            say(extension_loaded('tokenizer'), $outcome);
            PHP, flags: ['-n']);
        $this->assertStringContainsString($hasTokenizer ? 'no ini file' : "needs PHP's tokenizer extension", $outcome);
    }

    public function testTheScriptHasDisabledFunctions(): void
    {
        $flags = ['-d', 'disable_functions=ini_set,putenv,exec', '-d', 'memory_limit=77M'];
        $this->assertSame(array_fill(0, 3, [false, '77M']), $this->script(self::BOTH . <<<'PHP'
            function look() { return [function_exists('exec'), ini_get('memory_limit')]; }
            everywhere('look');
            PHP, flags: $flags));
        [$refusal] = $this->script("say(refusal(fn () => go('gate')));", flags: ['-d', 'disable_functions=proc_open']);
        $this->assertStringContainsString('needs proc_open() and proc_get_status()', $refusal);
    }

    /** An extension's file, unless it is built in. Conda pads the directory's name with NULs. */
    private static function library(string $extension): ?string
    {
        $file = strtok(ini_get('extension_dir'), "\0") . "/$extension.so";
        return is_file($file) ? $file : null;
    }
}
