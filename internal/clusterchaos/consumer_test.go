package clusterchaos

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto/internal/testkit"
)

// A consumer is a process with a pool of its own, which stands for one machine.
type consumer struct {
	process *exec.Cmd
	stdin   io.Closer
	gate    *os.File
}

func startConsumer(t *testing.T, url string) *consumer {
	self, err := os.Executable()
	require.NoError(t, err)
	c := &consumer{process: exec.Command(self, "consumer", url)}
	c.process.Dir, c.process.Stderr = t.TempDir(), os.Stderr
	c.process.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	c.gate, err = os.Create(filepath.Join(c.process.Dir, gateFile))
	require.NoError(t, err)
	c.stdin, err = c.process.StdinPipe()
	require.NoError(t, err)
	stdout, err := c.process.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, c.process.Start())
	t.Cleanup(func() {
		_ = c.process.Process.Kill()
		_ = c.process.Wait()
		_ = c.gate.Close()
	})
	_, err = bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	return c
}

func (c *consumer) signal(t *testing.T, signal syscall.Signal) {
	require.NoError(t, c.process.Process.Signal(signal))
}

// drain returns once the consumer has ended its jobs and exited without an error.
func (c *consumer) drain(t *testing.T) {
	defer time.AfterFunc(patience, func() { _ = c.process.Process.Kill() }).Stop()
	require.NoError(t, c.stdin.Close())
	require.NoError(t, c.process.Wait())
}

// hold returns at least one job that has started on this consumer and cannot end before release. flow makes
// jobs come.
func (c *consumer) hold(t *testing.T, flow func()) []int {
	before := len(c.recorded(t, heldFile))
	c.block(t)
	flow()
	await(t, "a job is held", func() bool { return len(c.recorded(t, heldFile)) > before })
	return c.recorded(t, heldFile)[before:]
}

// block keeps this consumer's jobs from ending before release.
func (c *consumer) block(t *testing.T) {
	require.NoError(t, syscall.Flock(int(c.gate.Fd()), syscall.LOCK_EX))
}

func (c *consumer) release(t *testing.T) {
	require.NoError(t, syscall.Flock(int(c.gate.Fd()), syscall.LOCK_UN))
}

// recorded returns the job numbers in one of the consumer's files.
func (c *consumer) recorded(t *testing.T, file string) (numbers []int) {
	for _, line := range testkit.Lines(t, filepath.Join(c.process.Dir, file)) {
		if line != "" { // the file can be seen before its first line
			n, err := strconv.Atoi(line)
			require.NoError(t, err)
			numbers = append(numbers, n)
		}
	}
	return numbers
}

func await(t *testing.T, what string, happened func() bool) {
	t.Helper()
	require.Eventually(t, happened, patience, 5*time.Millisecond, "waiting until %s", what)
}
