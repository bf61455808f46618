package spawner_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/spawner"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && stockServers[os.Args[1]] != nil {
		stockServers[os.Args[1]]()
		syscall.Exit(0) // os.Exit lingers for a second under the race detector
	}
	testkit.Main(m)
}

// asHost makes the calling test run again in a process of its own, behind a shell script that ends in exec "$@". It
// returns nil in that process.
func asHost(t *testing.T, script string, env ...string) *exec.Cmd {
	const variable = "WPROTO_TEST_HOST"
	if os.Getenv(variable) != "" {
		return nil
	}
	command := testkit.Shell(script, os.Args[0], "-test.run=^"+t.Name()+"$")
	host := exec.CommandContext(t.Context(), command[0], command[1:]...)
	host.Env = append(append(os.Environ(), variable+"=1", "TMPDIR="+t.TempDir(), "GORACE=atexit_sleep_ms=0"), env...)
	return host
}

// requirePasses runs such a process.
func requirePasses(t *testing.T, host *exec.Cmd) {
	t.Helper()
	out, err := host.CombinedOutput()
	require.NoError(t, err, "%s", out)
}

// shortGrace is for tests that wait for a signal. The others keep the default, so that a slow machine kills nothing.
const shortGrace = 100 * time.Millisecond

// open returns a pool that ends with the test. It has one worker unless cfg says otherwise.
func open(t *testing.T, cfg spawner.Config) (*spawner.Pool, *testkit.Log) {
	t.Helper()
	if cfg.Logger == nil {
		cfg.Logger = testkit.NewLog(hclog.Debug)
	}
	cfg.Workers = max(cfg.Workers, 1)
	pool, err := spawner.NewPool(testkit.Context(t), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, pool.Close()) })
	log, _ := cfg.Logger.(*testkit.Log)
	return pool, log
}

func openOne(t *testing.T, command []string) (*spawner.Pool, *testkit.Log) {
	t.Helper()
	return open(t, spawner.Config{Command: command})
}

func openTraced(t *testing.T, command []string) (*spawner.Pool, *testkit.Log) {
	t.Helper()
	return open(t, spawner.Config{Command: command, Logger: testkit.NewLog(hclog.Trace)})
}

// The puppet's answers to the handshake, and its usual reply.
const (
	plain       = `"error":{"code":-32601,"message":"no such method"}`
	core        = `"result":{"protocol":1}`
	twoSlots    = `"result":{"protocol":1,"concurrency":2}`
	withTickets = `"result":{"protocol":1,"capabilities":["tickets"]}`

	replyID = `{"jsonrpc":"2.0","id":ID,"result":ID}` + "\n"
)

func puppet(welcome string) []string { return []string{"php", "testdata/puppet.php", welcome} }

func app(options ...string) []string {
	return append(append([]string{"php"}, options...), testkit.Path("spawner/testdata/app.php"))
}

// traced is one message in a trace.
type traced struct {
	wire.Message
	size int
}

// traceOf closes the pool and returns the messages that it traced.
func traceOf(t *testing.T, pool *spawner.Pool, log *testkit.Log) (messages []traced) {
	t.Helper()
	require.NoError(t, pool.Close())
	for _, record := range log.Find("[trace]") {
		line := record[strings.Index(record, "{"):strings.LastIndex(record, " pid=")]
		m, fault := wire.Parse([]byte(line))
		require.Nil(t, fault, line)
		messages = append(messages, traced{m, len(line) + 1})
	}
	return messages
}

// ledger gives out jobs that record their number, and checks that each ran once.
type ledger struct {
	path string
	jobs []*wproto.Job
}

func newLedger(t *testing.T) *ledger { return &ledger{path: filepath.Join(t.TempDir(), "ledger")} }

func (l *ledger) add(t *testing.T, r wproto.Runner, n int) {
	t.Helper()
	for range n {
		l.jobs = append(l.jobs, testkit.Submit(t, r, "record", l.path, strconv.Itoa(len(l.jobs))))
	}
}

func (l *ledger) requireEachRanOnce(t *testing.T) {
	t.Helper()
	var want []string
	for i, job := range l.jobs {
		want = append(want, strconv.Itoa(i))
		require.Equal(t, want[i], testkit.Result[string](t, job))
	}
	require.ElementsMatch(t, want, testkit.Lines(t, l.path))
}

func echo(t *testing.T, r wproto.Runner, value string) string {
	t.Helper()
	return testkit.Call[wproto.Payload](t, r, "echo", json.RawMessage(value)).String()
}

// freeze stops a worker, and returns once all its threads have stopped.
func freeze(t *testing.T, pid int) {
	t.Helper()
	require.NoError(t, syscall.Kill(pid, syscall.SIGSTOP))
	var status syscall.WaitStatus
	_, err := syscall.Wait4(pid, &status, syscall.WUNTRACED, nil)
	require.NoError(t, err)
	require.True(t, status.Stopped())
}

// requireGone waits for a process to end. One that is not the host's child gives no event, and may stay a zombie.
func requireGone(t *testing.T, pid int) {
	t.Helper()
	require.Eventually(t, func() bool {
		stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
		return syscall.Kill(pid, 0) != nil || strings.Contains(string(stat), ") Z ")
	}, testkit.Patience, time.Millisecond, "process %d is still there", pid)
}
