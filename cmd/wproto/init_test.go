package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func initIn(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command("wproto", append([]string{"init"}, args...)...)
	cmd.Dir = dir
	return cmd
}

func TestInitPrintsACommandThatWorks(t *testing.T) {
	for language := range starters {
		for _, name := range []string{".", "-it's my $HOME/é"} {
			t.Run(language+" "+name, func(t *testing.T) {
				dir := t.TempDir()
				line, err := initIn(dir, language, "--", name).Output()
				require.NoError(t, err)
				trial := exec.Command("sh", "-c", string(line))
				trial.Dir = dir
				out, err := trial.CombinedOutput()
				require.NoError(t, err, "%s%s", line, out)
				require.Equal(t, "5\n", string(out))
			})
		}
	}
}

func TestInitWritesNothingIfAFileExists(t *testing.T) {
	dir := t.TempDir()
	mine := filepath.Join(dir, "wproto/src/Worker.php")
	require.NoError(t, createFile(mine, []byte("mine")))
	out, err := initIn(dir, "php", ".").CombinedOutput()
	require.EqualError(t, err, "exit status 1")
	require.Contains(t, string(out), "wproto/src/Worker.php already exists")
	require.NoFileExists(t, filepath.Join(dir, "worker.php"))
	content, _ := os.ReadFile(mine)
	require.Equal(t, "mine", string(content))
}

func TestInitRefusals(t *testing.T) {
	for want, args := range map[string][]string{
		"one of go, node, php, python": {"ruby", "a"},
		"DIR is empty":                 {"php", ""},
		"only for Go":                  {"php", "a", "--clone", "."},
		"name a clone with --clone":    {"go", "a", "--clone", "."},
	} {
		dir := t.TempDir()
		out, err := initIn(dir, args...).CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(out), want)
		require.NoDirExists(t, filepath.Join(dir, "a"))
	}
}
