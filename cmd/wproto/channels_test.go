package main

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"
)

// eachRoute runs a test on the PHP worker itself, and with serve in between. via is a command to put before the worker's.
func eachRoute(t *testing.T, test func(t *testing.T, via string)) {
	serve := filepath.Join(t.TempDir(), "serve")
	require.NoError(t, os.WriteFile(serve, []byte("#!/bin/sh\nexec wproto serve -j 2 -- \"$@\"\n"), 0o700))
	t.Run("direct", func(t *testing.T) { test(t, "env") })
	t.Run("serve", func(t *testing.T) { test(t, serve) })
}

func TestChannels(t *testing.T) {
	eachRoute(t, func(t *testing.T, via string) { runScripts(t, "testdata/channels", via) })
}

// pausing is a worker whose job reports progress and gives an item, and then runs until the file named "go on" exists.
const pausing = `require $argv[1];
$w = new Wproto\Worker();
$w->handle('run', function (Wproto\Job $job) {
    $job->progress(1, 4, "a\n\e[2J");
    yield 'first';
    while (!file_exists('go on')) { $job->sleep(0.01); }
});
$w->run();`

func TestItemsAndProgressShowWhileTheJobRuns(t *testing.T) {
	sdk, _ := filepath.Abs("../../sdk/php/autoload.php")
	eachRoute(t, func(t *testing.T, via string) {
		cmd := exec.CommandContext(t.Context(), "wproto", "call", "run", "--stream", "--timeout", "20s", "--", via, "php", "-r", pausing, sdk)
		cmd.Dir = t.TempDir()
		terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
		require.NoError(t, err)
		defer terminal.Close()
		screen := ""
		for buf := make([]byte, 4096); !strings.Contains(screen, `"first"`) || !strings.Contains(screen, "2J"); {
			n, err := terminal.Read(buf)
			require.NoError(t, err, screen)
			screen += string(buf[:n])
		}
		require.Regexp(t, `25% \|.* 1/4 a \\x1b\[2J`, screen)
		require.NoError(t, os.WriteFile(filepath.Join(cmd.Dir, "go on"), nil, 0o600))
		rest, _ := io.ReadAll(terminal) // ends with EIO
		require.NoError(t, cmd.Wait())
		require.True(t, strings.HasSuffix(string(rest), eraseLine), "the bar is removed: %q", rest)
	})
}

func TestFitCountsColumns(t *testing.T) {
	require.Equal(t, "a日", fit("a日本", 4))
	require.Equal(t, "a日本", fit("a日本", 5))
}
