package main

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sdk "github.com/wproto/wproto/sdk/go"
)

// greeter is a Go worker that returns its params.
func greeter() {
	type name string
	type params struct {
		Name  name `wproto:"required"`
		Times int
		Tags  []string
	}
	w := sdk.New()
	sdk.Handle(w, "greet", func(_ context.Context, p params) (params, error) { return p, nil }, sdk.Doc("Greets."))
	w.Main()
}

// onTerminal returns what a shell command shows on a terminal whose user types Ctrl-D.
func onTerminal(t *testing.T, source string, env ...string) string {
	cmd := exec.CommandContext(t.Context(), "sh", "-c", source)
	cmd.Env = append(cmd.Environ(), append(env, "W="+worker, "XDG_STATE_HOME="+t.TempDir())...)
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 200})
	require.NoError(t, err)
	defer terminal.Close()
	_, _ = terminal.WriteString("\x04")
	shown, _ := io.ReadAll(terminal) // ends with EIO
	_ = cmd.Wait()
	return strings.ReplaceAll(string(shown), "\r\n", "\n")
}

func TestStartedByHandSaysHowToCall(t *testing.T) {
	assert.Contains(t, onTerminal(t, `greeter 'a b'`), "Methods: greet\nTo run a job: wproto call METHOD -- greeter 'a b'\n")
	assert.Regexp(t, `Methods: .*subtract.*\nTo run a job: wproto call METHOD -- php .*worker.php'? 'it'\\''s'\n`, onTerminal(t, `php "$W" "it's"`))
	assert.Contains(t, onTerminal(t, `wproto serve -- greeter`), "wproto call METHOD -- wproto serve -- greeter\n")
	assert.NotContains(t, onTerminal(t, `: | greeter; : | php "$W"; : | wproto serve`), "wproto")
}

// noisy is a worker that puts ESC, CSI, BEL and CR into every text that it sends.
const noisy = `$e = "EVIL\e[31m\u{9b}\x07\r.";
function send($m) { echo json_encode(["jsonrpc" => "2.0"] + $m, JSON_UNESCAPED_UNICODE), "\n"; }
while ($line = fgets(STDIN)) {
	$m = json_decode($line, true);
	if (!isset($m["id"], $m["method"])) continue;
	$id = $m["id"];
	$error = ["code" => -32000, "message" => $e, "data" => ["type" => $e, "file" => $e, "details" => $e]];
	if ($m["method"] == "crash") { fwrite(STDERR, $e); exit(3); }
	if ($m["method"] == "print") { fwrite(STDERR, "$e\n"); echo "$e\n"; }
	send(["id" => $id] + match ($m["method"]) {
		"rpc.initialize" => ["result" => ["protocol" => 1, "capabilities" => [$e],
			"methods" => [["name" => $e, "doc" => $e, "params" => [["name" => $e, "type" => $e]]]]]],
		"fail" => ["error" => $error],
		"print" => ["result" => 1],
		default => ["result" => $e],
	});
}`

// chatty is a Go worker with control characters in its progress and its log.
func chatty() {
	const evil = "EVIL\x1b[31m\u009b\a\r."
	w := sdk.New()
	sdk.Handle(w, "progress", func(ctx context.Context, _ struct{}) (int, error) {
		sdk.Progress(ctx, 1, 2, evil)
		return 1, nil
	})
	sdk.Handle(w, "log", func(ctx context.Context, _ struct{}) (int, error) {
		sdk.Logger(ctx).Info(evil, evil, evil)
		return 1, nil
	})
	w.Main()
}

func TestNoControlCharacterOrColourReachesATerminal(t *testing.T) {
	for _, source := range []string{
		`wproto call result -- php -r "$N"`,
		`wproto call fail -- php -r "$N"`,
		`wproto call crash -- php -r "$N"`,
		`wproto call print --trace -- php -r "$N"`,
		`wproto call progress -- chatty`,
		`wproto call log -- chatty`,
		`wproto call print '["EVIL\u001b[31m","EVIL\u009b"]' --job-output live -- php "$W"`,
		`wproto call x -- printf "$E"`,
		`echo [] | wproto map fail -j 1 -- php -r "$N"`,
		`echo "$E" | wproto map --exec -- echo`,
		`wproto describe -- php -r "$N"`,
		`wproto describe --json -- php -r "$N"`,
		`wproto conformance --run "$(wproto conformance --list | head -1 | cut -d' ' -f1)" --timeout 2s -- php -r "$N"`,
		`wproto wait $(wproto call greet --arg "$E=1" --detach -- greeter)`,
		`echo '{"jsonrpc":"2.0","id":1,"method":"result"}' | wproto serve -j 1 -- php -r "$N"`,
		`id=$(wproto run --detach -- echo "$E"); wproto wait $id; wproto logs $id`,
		`wproto wait $(wproto call "$E" --detach -- greeter) 2>/dev/null; wproto ps; wproto ps --json`,
	} {
		shown := onTerminal(t, source, "N="+noisy, "E=EVIL\x1b[31m\u009b\a\r.", "NO_COLOR=1")
		assert.Contains(t, shown, "EVIL", source)
		assert.NotRegexp(t, `[^\P{Cc}\n\t]`, strings.ReplaceAll(shown, eraseLine, ""), source)
	}
	assert.Contains(t, onTerminal(t, `wproto call x --save /dev/tty -- greeter`), "this is a terminal")
}

func TestEveryCommandEndsQuietlyOnAClosedPipe(t *testing.T) {
	state := "XDG_STATE_HOME=" + t.TempDir()
	for _, args := range []string{
		"--help", "--version", "help call", "completion bash", "describe -- greeter", "call greet --arg name=a -- greeter",
		"run -- echo a", "conformance --list", "ps", "logs $(id=$(wproto run --detach -- echo a); wproto wait $id; echo $id)",
		`serve -j 1 -- greeter <<E
{"jsonrpc":"2.0","id":1,"method":"greet","params":["a"]}
E`,
		"wait $(wproto call greet --arg name=a --detach -- greeter)",
	} {
		reader, writer, err := os.Pipe()
		require.NoError(t, err)
		require.NoError(t, reader.Close())
		var stderr bytes.Buffer
		cmd := exec.CommandContext(t.Context(), "sh", "-c", "exec wproto "+args)
		cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Environ(), state), writer, &stderr
		if strings.HasPrefix(args, "serve") { // a worker whose host has left stops cleanly
			assert.NoError(t, cmd.Run())
		} else {
			assert.EqualError(t, cmd.Run(), "exit status 141", args)
		}
		assert.Empty(t, stderr.String(), args)
		require.NoError(t, writer.Close())
	}
}
