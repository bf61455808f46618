<?php

declare(strict_types=1);

namespace Wproto\Tests;

final class ThreadFpmTest extends ThreadCase
{
    public function testATaskGetsTheSettingsAndNothingOfTheRequest(): void
    {
        $this->write(<<<'PHP'
            function look() { return [PHP_SAPI, getenv('APP_MODE'), json_encode([getenv(), $_SERVER, $_COOKIE])]; }
            $far = new Thread(new Call('look'));
            $far->start(detached: true);
            $killed = go('gate');
            $killed->kill();
            function settings() {
                $names = ['memory_limit', 'upload_tmp_dir', 'user_agent', 'max_execution_time', 'html_errors'];
                return [...array_map(ini_get(...), $names), get_cfg_var('app'), date('e'), isset($GLOBALS['first'])];
            }
            date_default_timezone_set('Asia/Tokyo');
            session_set_save_handler(new \SessionHandler());
            $settings = [settings(), done(go('settings'))];
            say(getenv()['HTTP_COOKIE'], done(go('look')), done($far), $killed->join(), $settings);
            PHP);
        [$binary, $sdk] = [getenv('WPROTO_BIN'), dirname(__DIR__)];
        file_put_contents("$this->dir/first.php", '<?php $GLOBALS["first"] = 1;');
        file_put_contents("$this->dir/web.ini", "app=shop\nuser_agent=web\nauto_prepend_file=$this->dir/first.php");
        file_put_contents("$this->dir/fpm.conf", <<<INI
            [global]
            error_log = /dev/null
            [test]
            listen = $this->dir/fpm.sock
            pm = static
            pm.max_children = 1
            env[WPROTO_BIN] = $binary
            env[WPROTO_STATE_DIR] = $this->dir/state
            env[APP_MODE] = live
            php_admin_value[memory_limit] = 99M
            php_admin_value[upload_tmp_dir] = $this->dir
            php_admin_value[open_basedir] = $this->dir:$sdk
            INI);
        $program = Fpm::program();
        $command = [$program, '-F', '-R', '-y', "$this->dir/fpm.conf", '-c', "$this->dir/web.ini"];
        $fpm = proc_open($command, [['null'], ['null'], ['null']], $pipes);
        try {
            $this->await('fpm.sock');
            $body = $this->request([
                'SCRIPT_FILENAME' => "$this->dir/main.php",
                'REQUEST_METHOD' => 'GET',
                'HTTP_COOKIE' => 'session=private1',
                'HTTP_AUTHORIZATION' => 'Bearer private2',
            ]);
        } finally {
            proc_terminate($fpm);
            proc_close($fpm);
        }
        [$cookie, $attached, $detached, $code, $settings] = json_decode($body, true) ?? $this->fail($body);
        $this->assertSame(['session=private1', 137], [$cookie, $code]);
        $this->assertSame([
            ['99M', $this->dir, 'web', '30', '1', 'shop', 'Asia/Tokyo', true],
            ['99M', $this->dir, 'web', '0', '0', 'shop', 'Asia/Tokyo', false],
        ], $settings);
        foreach ([$attached, $detached] as [$sapi, $mode, $seen]) {
            $this->assertSame(['cli', 'live'], [$sapi, $mode]);
            $this->assertDoesNotMatchRegularExpression('/private\d/', $seen);
        }
        $records = shell_exec('find ' . escapeshellarg("$this->dir/state") . ' -type f | xargs cat');
        $this->assertDoesNotMatchRegularExpression('/private\d/', $records);
    }

    /** Makes one FastCGI request, and returns the body. */
    private function request(array $params): string
    {
        $record = fn (int $type, string $body) => pack('CCnnxx', 1, $type, 1, strlen($body)) . $body;
        $pairs = '';
        foreach ($params as $name => $value) {
            $pairs .= pack('NN', strlen($name) | 1 << 31, strlen($value) | 1 << 31) . $name . $value;
        }
        // The socket's file appears just before it listens.
        for ($tries = 0; !($socket = @stream_socket_client("unix://$this->dir/fpm.sock")) && $tries < 999; $tries++) {
            usleep(2000);
        }
        fwrite($socket, $record(1, pack('nx6', 1)) . $record(4, $pairs) . $record(4, '') . $record(5, ''));
        for ($text = ''; ($head = unpack('x/Ctype/x2/nsize/Cpad', stream_get_contents($socket, 8)))['type'] !== 3;) {
            $text .= substr(stream_get_contents($socket, $head['size'] + $head['pad']), 0, $head['size']);
        }
        return explode("\r\n\r\n", $text, 2)[1];
    }
}
