package testkit

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Faulty builds the faulty worker, and returns it with its switches. It lasts as long as the test.
func Faulty(t testing.TB) (program string, switches []string) {
	t.Helper()
	const source = "conformance/workers/faulty"
	require.NoError(t, dependOn(source))
	program = filepath.Join(t.TempDir(), "faulty")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", program, ".")
	build.Dir = Path(source)
	out, err := build.CombinedOutput()
	require.NoError(t, err, "%s", out)
	out, err = exec.Command(program, "list").Output()
	require.NoError(t, err)
	require.NotEmpty(t, out)
	return program, strings.Fields(string(out))
}
