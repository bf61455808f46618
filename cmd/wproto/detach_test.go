package main

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto/internal/testkit"
)

// detachedShell gives the test a store, and returns a function that runs wproto and checks its exit status.
func detachedShell(t *testing.T) func(status int, args ...string) string {
	t.Setenv("WPROTO_STATE_DIR", filepath.Join(t.TempDir(), "jobs"))
	return func(status int, args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(testkit.Context(t), "wproto", args...)
		out, _ := cmd.CombinedOutput() // returns only if the job keeps neither stream
		require.Equal(t, status, cmd.ProcessState.ExitCode(), "%s", out)
		return strings.TrimSpace(string(out))
	}
}

func TestDetachedCall(t *testing.T) {
	wproto := detachedShell(t)
	id := wproto(0, "call", "subtract", "[5,3]", "--detach", "--", "php", worker)
	require.Equal(t, "2", wproto(0, "wait", id))
	require.Contains(t, wproto(0, "ps", "--json", id), `"result":2`)
	require.Contains(t, wproto(1, "kill", id), "not running")

	id = wproto(0, "call", "sleep", "[60000]", "--detach", "--", "php", worker)
	require.Contains(t, wproto(75, "wait", id, "--timeout", "0s", "--json"), `"status":"running"`)
	wproto(2, "kill", id, "--signal", "NOPE")
	wproto(0, "kill", id, "--signal", "kill")
	require.Contains(t, wproto(137, "wait", id), "crashed")

	wproto(1, "wait", wproto(0, "call", "exit", "[0]", "--detach", "--", "php", worker))
	wproto(1, "wait", wproto(0, "call", "a\x1b[2J\n\tb", "--detach", "--", "php", worker))
	require.Contains(t, wproto(0, "ps"), `php a\x1b[2J\n\tb`)
	require.Contains(t, wproto(1, "logs", "../x"), "not an id")
	require.Contains(t, wproto(2, "call", "pid", "--json", "--", "php", worker), "need --detach")
	require.Contains(t, wproto(2, "call", "pid", "--detach", "--stream", "--", "php", worker), "--stream cannot")
}

func TestDetachedRun(t *testing.T) {
	wproto := detachedShell(t)
	gate, log := filepath.Join(t.TempDir(), "gate"), filepath.Join(t.TempDir(), "log")
	require.NoError(t, syscall.Mkfifo(gate, 0o600))
	var job struct {
		ID, Log string
		PID     json.Number
	}
	started := wproto(0, "run", "--detach", "--json", "--log", log, "--", "sh", "-c", `echo $$; read _ <$0; echo last >&2; exit 7`, gate)
	require.NoError(t, json.Unmarshal([]byte(started), &job))
	require.Equal(t, log, job.Log)

	follow := exec.CommandContext(testkit.Context(t), "wproto", "logs", "--follow", job.ID)
	stdout, _ := follow.StdoutPipe()
	require.NoError(t, follow.Start())
	lines := bufio.NewScanner(stdout)
	lines.Scan()
	require.NoError(t, os.WriteFile(gate, []byte("\n"), 0))
	require.Equal(t, job.PID.String(), lines.Text())
	lines.Scan()
	require.Equal(t, "last", lines.Text())
	require.NoError(t, follow.Wait())
	wproto(7, "wait", job.ID)

	require.Contains(t, wproto(1, "run", "--detach", "--log", "/dev/stdout", "--", "true"), "keeps none of its streams")
	require.Contains(t, wproto(2, "run", "--detach", "--log", "-", "--", "true"), "--log takes a file")
	wproto(127, "run", "--detach", "--", "no-such-program")
	wproto(124, "wait", wproto(0, "run", "--detach", "--timeout", "10ms", "--", "sleep", "60"))
	id := wproto(0, "run", "--detach", "--", "sleep", "60")
	wproto(0, "kill", id)
	require.Contains(t, wproto(0, "ps", id), id)
	require.Contains(t, wproto(143, "wait", id), "cancelled")
}

func TestDetachOnAFullDiskRunsNothingAndStillPrunes(t *testing.T) {
	wproto := detachedShell(t)
	store, ran := os.Getenv("WPROTO_STATE_DIR"), filepath.Join(t.TempDir(), "ran")
	old := filepath.Join(store, "00000000000a")
	require.NoError(t, os.MkdirAll(old, 0o700))
	require.NoError(t, os.WriteFile(old+"/job.json", []byte(`{"version":1,"status":"completed","finished":"2001-01-01T00:00:00Z"}`), 0o600))

	out, err := exec.CommandContext(testkit.Context(t), "sh", "-c", `ulimit -f 0; exec wproto run --detach -- touch "$0"`, ran).CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(out), "no record can be written in "+store+": file too large")
	require.NoFileExists(t, ran)
	require.Empty(t, wproto(0, "ps", "--json"))
	wproto(0, "wait", wproto(0, "run", "--detach", "--", "touch", ran))
}
