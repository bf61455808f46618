package docstest

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto/internal/testkit"
)

var prompt = regexp.MustCompile(`(?m)^\$ `)

// syntaxCheckers read code on stdin.
var syntaxCheckers = map[string]string{
	"sh":     "bash -n",
	"php":    `{ echo '<?php'; grep -v '^<?php'; } | php -l`,
	"python": `python3 -c 'import ast, sys; ast.parse(sys.stdin.read())'`,
	"js":     "node --input-type=module --check",
}

func TestExamples(t *testing.T) {
	bin := t.TempDir()
	// Listing the sources keeps the go command from reusing a result after they change.
	for _, dir := range []string{"cmd/wproto", "spawner", "sdk/go", "sdk/php/src", "sdk/python/wproto", "sdk/node/src"} {
		require.NoError(t, filepath.WalkDir(testkit.Path(dir), func(_ string, _ os.DirEntry, err error) error { return err }))
	}
	mustRun(t, testkit.Path("."), `go build -o "$1" ./cmd/wproto`, bin)
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	t.Setenv("WPROTO_BIN", filepath.Join(bin, "wproto"))
	t.Setenv("WPROTO_STATE_DIR", filepath.Join(t.TempDir(), "jobs"))
	t.Setenv("PYTHONPATH", testkit.Path("sdk/python"))
	t.Setenv("W", "conformance/workers/php/worker.php")

	for _, page := range pages(t) {
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			dir := project(t)
			var fragments []string
			for _, b := range blocks(t, page) {
				switch {
				case b.language == "go" && b.file != "":
					write(t, dir, b.file, goFile(b.code))
				case b.language == "go":
					fragments = append(fragments, b.code)
				case b.language == "console":
					replay(t, dir, b.code)
				case b.file != "":
					write(t, dir, b.file, b.code)
				case b.language != "" && b.language != "text":
					require.Contains(t, syntaxCheckers, b.language)
					mustRun(t, dir, `printf %s "$1" | { `+syntaxCheckers[b.language]+"; }", b.code)
				}
			}
			if fragments != nil {
				runGo(t, dir, fragments)
			}
		})
	}
}

// project makes a directory with what the examples assume: the SDKs, a Go module, a worker and a Makefile.
func project(t *testing.T) string {
	dir := t.TempDir()
	mustRun(t, dir, `set -e
		mkdir node_modules
		ln -s "$1" node_modules/wproto
		ln -s "$1/sdk" "$1/conformance" .
		ln -s . current
		cp "$1/go.sum" "$1/internal/docstest/testdata/worker.php" .
		echo 'release:' >Makefile
		{ echo module example; tail -n +2 "$1/go.mod"; echo "require $2 v0.0.0"; echo "replace $2 => \"$1\""; } >go.mod`,
		testkit.Path("."), module)
	return dir
}

// replay runs each command of a transcript, and compares its stdout and stderr with the lines below it.
func replay(t *testing.T, dir, transcript string) {
	steps := prompt.Split(transcript, -1)
	require.Empty(t, steps[0], "a console block starts with a prompt")
	for _, step := range steps[1:] {
		command, want, _ := strings.Cut(step, "\n")
		got, err := run(t, dir, command) // some examples show a failure
		assert.Equal(t, strings.TrimSpace(want), strings.TrimSpace(got), "%s: %v", command, err)
	}
}

func write(t *testing.T, dir, name, text string) {
	path := filepath.Join(dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

func run(t *testing.T, dir, script string, args ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), "bash", append([]string{"-c", script, "bash"}, args...)...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func mustRun(t *testing.T, dir, script string, args ...string) string {
	output, err := run(t, dir, script, args...)
	require.NoError(t, err, "%s %q\n%s", script, args, output)
	return output
}
