package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"
	"golang.org/x/term"
)

// script is wproto with a shell script as its command.
func script(t *testing.T, source string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	t.Cleanup(cancel)
	return exec.CommandContext(ctx, "wproto", append(args, "--", "sh", "-c", source)...)
}

func TestRunForwardsSignalsAndDoesNotRetryAfterOne(t *testing.T) {
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT} {
		cmd := script(t, fmt.Sprintf(`trap 'echo caught; exit 9' %d; echo ready; while :; do sleep 0.05; done`, sig), "run", "--retries", "3")
		cmd.Dir = t.TempDir() // for a core file
		stdout, _ := cmd.StdoutPipe()
		require.NoError(t, cmd.Start())
		r := &running{Cmd: cmd, t: t, stdout: bufio.NewScanner(stdout)}
		r.await(r.stdout, "ready")
		require.NoError(t, cmd.Process.Signal(sig))
		r.await(r.stdout, "caught")
		require.False(t, r.stdout.Scan(), r.stdout.Text())
		require.Equal(t, 9, r.status())
	}
}

func TestRunFollowsAndRestoresTheTerminal(t *testing.T) {
	for status, end := range map[int]func(*running){
		130: func(r *running) { r.send("\x03") },
		143: func(r *running) { r.signal(syscall.SIGTERM) },
	} {
		outer, inner, err := pty.Open()
		require.NoError(t, err)
		defer outer.Close()
		defer inner.Close()
		mode := func() *term.State {
			state, err := term.GetState(int(inner.Fd()))
			require.NoError(t, err)
			return state
		}
		before := mode()
		require.NoError(t, pty.Setsize(outer, &pty.Winsize{Rows: 30, Cols: 100}))
		cmd := script(t, `read word; trap 'stty size' WINCH; echo "$word at $(stty size)"; while :; do sleep 0.05; done`, "run", "--pty", "--retries", "1")
		cmd.Stdin, cmd.Stdout, cmd.Stderr = inner, inner, inner
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
		require.NoError(t, cmd.Start())
		r := &running{Cmd: cmd, t: t, stdin: outer, stdout: bufio.NewScanner(outer)}
		r.send("typed\n")
		r.await(r.stdout, "typed at 30 100")
		require.NotEqual(t, before, mode())
		require.NoError(t, pty.Setsize(outer, &pty.Winsize{Rows: 40, Cols: 120}))
		r.await(r.stdout, "40 120")
		end(r)
		require.Equal(t, status, r.status())
		require.Equal(t, before, mode())
	}
}

func TestDaemonFinishesAJobAfterItsClientHasGone(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"gate", "done"} {
		require.NoError(t, syscall.Mkfifo(filepath.Join(dir, name), 0o600))
	}
	cmd := script(t, "exec php "+worker, "serve", "--daemon", "--dir", dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdin, _ := cmd.StdinPipe()
	_, _ = cmd.StdoutPipe()
	_, err := fmt.Fprintf(stdin, `{"jsonrpc":"2.0","id":1,"method":"rpc.run","params":{"dir":%q,"args":["sh","-c","sleep 0.3; cat gate >done"]}}`+"\n", dir)
	require.NoError(t, err)
	require.NoError(t, cmd.Run()) // and closes the pipes
	require.ErrorIs(t, syscall.Kill(-cmd.Process.Pid, 0), syscall.ESRCH)
	done, err := os.Open(filepath.Join(dir, "done"))
	require.NoError(t, err)
	defer done.Close()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "gate"), []byte("finished"), 0o600))
	got, err := io.ReadAll(done)
	require.NoError(t, err)
	require.Equal(t, "finished", string(got))
}

func TestRunEndsAStoppedCommandAtASignal(t *testing.T) {
	cmd := script(t, `(until grep -q ') T' /proc/$$/stat; do sleep 0.01; done; echo stopped) & kill -STOP $$`, "run")
	stdout, _ := cmd.StdoutPipe()
	require.NoError(t, cmd.Start())
	r := &running{Cmd: cmd, t: t, stdout: bufio.NewScanner(stdout)}
	r.await(r.stdout, "stopped")
	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	require.Equal(t, 143, r.status())
}
