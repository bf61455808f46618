package spawner_test

import (
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner"
)

// The host is this test in a second process. Each of its workers has a child, and is in a job that ignores SIGTERM.
func TestAKilledHostLeavesNoWorkerOrDescendant(t *testing.T) {
	t.Parallel()
	const variable = "WPROTO_TEST_FIFO"
	fifo := testkit.NewFIFO(t)
	host := asHost(t, `exec "$@"`, variable+"="+fifo.Path)
	if host == nil {
		fifo := os.Getenv(variable)
		command := testkit.Shell(`sleep 60 & echo $$ $! >"$`+variable+`"; exec "$@"`, app()...)
		pool, _ := open(t, spawner.Config{Command: command, Workers: 2})
		testkit.Submit(t, pool, "stubborn", fifo)
		testkit.Call[any](t, pool, "stubborn", fifo)
		return
	}
	require.NoError(t, host.Start())
	pids := strings.Fields(fifo.Next(t) + " " + fifo.Next(t))
	require.Equal(t, []string{"begun", "begun"}, []string{fifo.Next(t), fifo.Next(t)})
	require.NoError(t, host.Process.Kill())
	require.ErrorContains(t, host.Wait(), "killed")
	require.Len(t, pids, 4)
	for _, field := range pids {
		pid, err := strconv.Atoi(field)
		require.NoError(t, err)
		requireGone(t, pid)
	}
}

func TestWorkersOutliveTheThreadThatMadeThePool(t *testing.T) {
	command := testkit.PHP(t)
	var pool *spawner.Pool
	made := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
		var err error
		pool, err = spawner.NewPool(t.Context(), spawner.Config{Command: command, Workers: 1})
		made <- err
	}()
	require.NoError(t, <-made)
	defer func() { require.NoError(t, pool.Close()) }()
	pid := testkit.Call[int](t, pool, "pid")
	for range 100 { // ends whichever other thread did the fork
		go func() { runtime.LockOSThread(); made <- nil }()
		require.NoError(t, <-made)
	}
	testkit.Call[any](t, pool, "sleep", 20)
	assert.Equal(t, pid, testkit.Call[int](t, pool, "pid"))
}
