package conformance_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/conformance"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner"
)

func TestStockServersArePlainAndServeAPool(t *testing.T) {
	stock := build(t, "conformance/workers/stock")
	for name, command := range map[string][]string{
		"sh":           {"sh", testkit.Path("conformance/workers/sh/worker.sh")},
		"jrpc2":        {stock, "jrpc2"},
		"jsonrpc2":     {stock, "jsonrpc2"},
		"json-rpc-2.0": {"node", filepath.Join(npmInstall(t, "conformance/workers/stock/npm"), "worker.js")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			report := conformance.Test(t, conformance.Options{Command: command}, conformance.Plain)
			assert.Equal(t, conformance.Plain, report.Level)
			requireServesAPool(t, command)
		})
	}
}

// npmInstall returns a copy of a directory, with the packages that its lock file names.
func npmInstall(t *testing.T, source string) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(testkit.Path(source))))
	install := exec.Command("npm", "ci", "--prefer-offline", "--no-audit", "--no-fund")
	install.Dir = dir
	out, err := install.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return dir
}

// requireServesAPool also tempts the pool to send what the plain level leaves out: a CR, several jobs at once, and the
// end of input before a reply.
func requireServesAPool(t *testing.T, command []string) {
	ctx, log := testkit.Context(t), testkit.NewLog(hclog.Debug)
	pool, err := spawner.NewPool(ctx, spawner.Config{Command: command, Workers: 2, Logger: log})
	require.NoError(t, err)
	defer pool.Close()

	texts := []string{"", "a\r\nb", "é\u2028😀", strings.Repeat("é", 40_000)}
	for _, text := range texts {
		assert.Equal(t, text, testkit.Call[string](t, pool, "echo", text))
	}
	spaced := json.RawMessage("[1,\r2,\r\n3]")
	assert.Equal(t, []int{1, 2, 3}, testkit.Call[[]int](t, pool, "echo", spaced))
	assert.ErrorIs(t, testkit.Failure(t, testkit.Submit(t, pool, "absent"), wproto.Failed), wproto.ErrMethodNotFound)

	var jobs []*wproto.Job
	for i := range 20 {
		jobs = append(jobs, testkit.Submit(t, pool, "subtract", i+1, 1))
	}
	require.NoError(t, pool.Shutdown(ctx))
	for i, job := range jobs {
		assert.Equal(t, i, testkit.Result[int](t, job))
	}
	assert.Len(t, log.Find("exited with status 0"), 2)
}
