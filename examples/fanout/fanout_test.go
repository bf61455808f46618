package fanout

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestReadmeCommandGivesItsOutput(t *testing.T) {
	readme, err := os.ReadFile("README.md")
	require.NoError(t, err)
	_, session, _ := strings.Cut(string(readme), "    $ ")
	command, want, _ := strings.Cut(session, "\n")
	_, err = os.ReadDir(".") // so that a changed worker is tested again
	require.NoError(t, err)

	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "sh", "-c", command)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s", &stderr)
	require.JSONEq(t, want, string(out))
}
