package wproto_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/wproto/wproto"

// linked returns the import paths of everything that a package links, one to a line.
func linked(t *testing.T, pkg string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", pkg).Output()
	require.NoError(t, err)
	return string(out)
}

// A program that has a pool, or is a worker, links nothing that only the command, the metrics or the cluster need.
func TestImportsPointOneWay(t *testing.T) {
	command, pool, worker := linked(t, "./cmd/wproto"), linked(t, "./spawner"), linked(t, "./sdk/go")
	assert.NotContains(t, pool, module+"/sdk")
	assert.NotContains(t, worker, module+"/spawner")
	for _, heavy := range []string{module + "/cmd/", "github.com/spf13/", "github.com/prometheus/", "github.com/nats-io/"} {
		assert.Contains(t, command, heavy, "this list is out of date")
		assert.NotContains(t, pool, heavy)
		assert.NotContains(t, worker, heavy)
	}
}

// npm and pip each read the version from a file of their own.
func TestPackagesHaveOneVersion(t *testing.T) {
	data, err := os.ReadFile("package.json")
	require.NoError(t, err)
	var npm struct{ Version string }
	require.NoError(t, json.Unmarshal(data, &npm))

	python, err := os.ReadFile("sdk/python/pyproject.toml")
	require.NoError(t, err)
	assert.Contains(t, strings.Split(string(python), "\n"), `version = "`+npm.Version+`"`)
}
