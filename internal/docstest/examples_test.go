package docstest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto/internal/testkit"
)

// workers has, for each language, the file that a fragment is added to, the code that it goes before, and the program
// that runs the file.
var workers = map[string]struct{ file, end, program string }{
	"php":    {"worker.php", "$worker->run();", "php"},
	"python": {"worker.py", "if __name__", "python3"},
	"js":     {"worker.mjs", "worker.run();", "node"},
}

func TestExamples(t *testing.T) {
	bin, clone := t.TempDir(), clone(t)
	run(t, testkit.Path("."), `go build -o "$1" ./cmd/wproto`, bin)
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	t.Setenv("WPROTO_BIN", filepath.Join(bin, "wproto"))
	t.Setenv("WPROTO_STATE_DIR", filepath.Join(t.TempDir(), "jobs"))
	t.Setenv("NATS_URL", testkit.NATS(t).URL)
	t.Setenv("PYTHONPATH", testkit.Path("sdk/python"))
	t.Setenv("W", "conformance/workers/php/worker.php")

	for _, page := range pages(t) {
		name, err := filepath.Rel(testkit.Path("."), page)
		require.NoError(t, err)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if filepath.Base(name) == "README.md" {
				follow(t, filepath.Join(clone, filepath.Dir(name)), page)
			} else {
				follow(t, project(t), page)
			}
		})
	}
}

// follow does in dir what a reader of the page would.
func follow(t *testing.T, dir, page string) {
	var fragments []string
	for _, b := range blocks(t, page) {
		switch {
		case b.notRun:
			run(t, dir, `bash -nc "$1"`, b.code)
		case b.language == "go" && b.file != "":
			write(t, dir, b.file, goFile(b.code))
		case b.file != "":
			write(t, dir, b.file, b.code)
		case b.language == "go":
			fragments = append(fragments, b.code)
		case b.language == "sh":
			run(t, dir, b.code)
		case b.language == "console":
			replay(t, dir, b.code)
		case b.language != "" && b.language != "text":
			extendWorker(t, dir, b)
		}
	}
	if fragments != nil {
		runGo(t, dir, fragments)
	}
}

func extendWorker(t *testing.T, dir string, fragment block) {
	require.Contains(t, workers, fragment.language)
	w := workers[fragment.language]
	source := read(t, filepath.Join(dir, w.file))
	require.Contains(t, source, w.end)
	source = strings.Replace(source, w.end, fragment.code+w.end, 1)
	write(t, dir, w.file, source)
	run(t, dir, `"$@"`, w.program, w.file)
}

// clone copies the repository's files as they now are, for the READMEs.
func clone(t *testing.T) string {
	dir := t.TempDir()
	names := run(t, testkit.Path("."), "git ls-files --cached --others --exclude-standard")
	// Looking at each file keeps the go command from reusing this test's result after a change.
	for name := range strings.SplitSeq(names, "\n") {
		_, _ = os.Stat(testkit.Path(name))
	}
	run(t, testkit.Path("."), `printf %s "$1" | tar --ignore-failed-read -cT - | tar -xC "$2"`, names, dir)
	return dir
}

// project makes a directory with what the guides assume: the SDKs, a Go module and a worker.
func project(t *testing.T) string {
	dir := t.TempDir()
	run(t, dir, `
		mkdir node_modules
		ln -s "$1" node_modules/wproto
		ln -s "$1/sdk" "$1/conformance" .
		ln -s . current
		cp "$1/go.sum" "$1/internal/docstest/testdata/worker.php" .
		{ echo module example; tail -n +2 "$1/go.mod"; echo "require $2 v0.0.0"; echo "replace $2 => \"$1\""; } >go.mod`,
		testkit.Path("."), module)
	return dir
}

func write(t *testing.T, dir, name, text string) {
	path := filepath.Join(dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}
