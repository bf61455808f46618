package docstest

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

var command = regexp.MustCompile(`(?m)^\$ (.*)`)

// replay runs the commands of a transcript in one shell, and expects the same transcript.
func replay(t *testing.T, dir, transcript string) {
	got := run(t, dir, `for step; do printf '$ %s\n' "$step"; eval "$step"; done`, captures(command, transcript)...)
	require.Equal(t, strings.TrimSpace(transcript), strings.TrimSpace(got))
}

// run returns the stdout and stderr of a script, which must succeed. What it starts with & lasts as long as the test.
func run(t *testing.T, dir, script string, args ...string) string {
	output, err := os.Create(filepath.Join(t.TempDir(), "output")) // the end of a pipe would wait for those, too
	require.NoError(t, err)
	defer output.Close()
	cmd := exec.CommandContext(t.Context(), "bash", append([]string{"-euo", "pipefail", "-c", script, "bash"}, args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, cmd.Start())
	if strings.Contains(script, " &\n") {
		t.Cleanup(func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) })
	}
	err = cmd.Wait()
	text := read(t, output.Name())
	require.NoError(t, err, "%s %q\n%s", script, args, text)
	return text
}
