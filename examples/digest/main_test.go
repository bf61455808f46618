package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// tree makes a directory with one file for each name, each with different contents.
func tree(t *testing.T, names ...string) string {
	dir := t.TempDir()
	for i, name := range names {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte(strings.Repeat("\x00\xff\n", i*1000)), 0o644))
	}
	return dir
}

func TestDemoMatchesSha256sumOnAwkwardNames(t *testing.T) {
	dir := tree(t, "empty", " two  spaces ", "-n", "line\nbreak", `back\slash`, `"it's"`,
		"$(date) *", "data:,x", ".hidden", "données/日本語\u2028😀")
	require.NoError(t, os.Symlink("empty", filepath.Join(dir, "link")))
	root := filepath.Join(t.TempDir(), "linked root")
	require.NoError(t, os.Symlink(dir, root))

	out, err := exec.CommandContext(t.Context(), "./demo.sh", root, t.TempDir()).CombinedOutput()

	require.NoError(t, err, "%s", out)
	assert.Contains(t, string(out), "files:   10\n")
	assert.Contains(t, string(out), "match:   yes")
}

func TestNameThatIsNotUTF8FailsWithTheCause(t *testing.T) {
	err := digest(t.Context(), tree(t, "caf\xe9"))

	assert.ErrorContains(t, err, `caf\xe9`)
	assert.ErrorContains(t, err, "UTF-8")
}
