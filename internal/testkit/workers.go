package testkit

import (
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// Path returns the absolute form of a path within the repository.
func Path(path string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "../..", path)
}

// dependOn lists directories, so that the go command does not reuse a test's result after a file in them has changed.
func dependOn(dirs ...string) (err error) {
	for _, dir := range dirs {
		err = errors.Join(err, filepath.WalkDir(Path(dir), func(_ string, _ fs.DirEntry, err error) error { return err }))
	}
	return err
}

var goWorker = sync.OnceValues(func() (string, error) {
	if scratch == "" {
		return "", errors.New("TestMain must call testkit.Main")
	}
	program := filepath.Join(scratch, "worker")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", program, "./conformance/workers/go")
	build.Dir = Path(".")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the Go test worker: %w\n%s", err, out)
	}
	return program, dependOn("conformance/workers/go", "sdk/go", "internal")
})

var php = sync.OnceValues(func() (string, error) {
	program, err := exec.LookPath("php")
	return program, errors.Join(err, dependOn("conformance/workers/php", "sdk/php/src"))
})

// Go returns the command of the Go test worker, which is built on first use.
func Go(t testing.TB, concurrency int) []string {
	t.Helper()
	program, err := goWorker()
	require.NoError(t, err)
	return []string{program, strconv.Itoa(concurrency)}
}

// PHP returns the command of the PHP test worker, with options for the interpreter.
func PHP(t testing.TB, options ...string) []string {
	t.Helper()
	program, err := php()
	require.NoError(t, err)
	return append(append([]string{program}, options...), Path("conformance/workers/php/worker.php"))
}

// Python returns the command of the Python test worker.
func Python(t testing.TB) []string {
	t.Helper()
	require.NoError(t, dependOn("conformance/workers/python", "sdk/python/wproto"))
	return []string{"python3", Path("conformance/workers/python/worker.py")}
}

// Node returns the command of the Node test worker.
func Node(t testing.TB) []string {
	t.Helper()
	require.NoError(t, dependOn("conformance/workers/node", "sdk/node/src"))
	return []string{"node", Path("conformance/workers/node/worker.js")}
}

// Shell returns a command that runs script, in which "$@" is the given command.
func Shell(script string, command ...string) []string {
	return append([]string{"sh", "-c", script, "sh"}, command...)
}

// StdioOnly wraps a command as sudo or ssh would, so that it has neither tickets nor private pipes.
func StdioOnly(command []string) []string { return Shell(`exec "$@" 3<&- 4<&- 5>&-`, command...) }

// EachWorker runs a subtest for the one-slot test worker of each language.
func EachWorker(t *testing.T, test func(t *testing.T, command []string)) {
	t.Run("php", func(t *testing.T) { test(t, PHP(t)) })
	t.Run("go", func(t *testing.T) { test(t, Go(t, 1)) })
}

// EachWire is EachWorker, on private pipes and then on stdio.
func EachWire(t *testing.T, test func(t *testing.T, command []string)) {
	EachWorker(t, func(t *testing.T, command []string) {
		t.Run("pipes", func(t *testing.T) { test(t, command) })
		t.Run("stdio", func(t *testing.T) { test(t, StdioOnly(command)) })
	})
}
