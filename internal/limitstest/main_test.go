package limitstest

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner"
)

// public holds the wproto command and the PHP test worker, where any user can run them.
var public string

func TestMain(m *testing.M) {
	var err error
	public, err = os.MkdirTemp("", "wproto-limits-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(public)
	err = publish()
	if err != nil {
		panic(err)
	}
	m.Run()
}

func publish() error {
	for _, dir := range []string{"sdk/php/src", "conformance/workers/php"} {
		err := os.CopyFS(filepath.Join(public, dir), os.DirFS(testkit.Path(dir)))
		if err != nil {
			return err
		}
	}
	script := `cp sdk/php/autoload.php "$1/sdk/php" && go build -buildvcs=false -o "$1/" ./cmd/wproto ./conformance/workers/go && chmod -R a+rX "$1"`
	build := exec.Command("sh", "-c", script, "sh", public)
	build.Dir, build.Stderr = testkit.Path("."), os.Stderr
	return build.Run()
}

func goWorker() []string { return []string{filepath.Join(public, "go"), "1"} }

func phpWorker(mode ...string) []string {
	return append([]string{"php", filepath.Join(public, "conformance/workers/php/worker.php")}, mode...)
}

func open(t *testing.T, cfg spawner.Config) *spawner.Pool {
	t.Helper()
	cfg.Workers, cfg.Dir, cfg.Logger = max(cfg.Workers, 1), public, hclog.NewNullLogger()
	pool, err := spawner.NewPool(testkit.Context(t), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { _ = pool.Close() })
	return pool
}

// command returns wproto with these arguments, on the Go test worker.
func command(t *testing.T, stdin io.Reader, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(testkit.Context(t), filepath.Join(public, "wproto"), slices.Concat(args, []string{"--"}, goWorker())...)
	cmd.Stdin = stdin
	return cmd
}

// lines runs a command, and returns the lines of both its streams.
func lines(cmd *exec.Cmd) []string {
	out, _ := cmd.CombinedOutput()
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}
