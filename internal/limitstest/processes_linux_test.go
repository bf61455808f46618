package limitstest

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/proc"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner"
	"github.com/wproto/wproto/spawner/detached"
)

// These tests change the whole process, so none is parallel.

const noProcess = "the limit on processes"

// unprivileged makes the rest of a test run as a user whom limits bind.
func unprivileged(t *testing.T) {
	const nobody = 65534
	if os.Geteuid() != 0 {
		return
	}
	require.NoError(t, syscall.Setresuid(nobody, nobody, 0))
	t.Cleanup(func() { require.NoError(t, syscall.Setresuid(0, 0, 0)) })
}

// forbidForks lowers a process's limit on processes, or with 0 this one's. It returns what makes room again.
func forbidForks(t *testing.T, pid int) (lift func()) {
	proc.MakeThreads(runtime.GOMAXPROCS(0) + 32) // the limit counts those too
	var old unix.Rlimit
	require.NoError(t, unix.Prlimit(pid, unix.RLIMIT_NPROC, nil, &old))
	require.NoError(t, unix.Prlimit(pid, unix.RLIMIT_NPROC, &unix.Rlimit{Max: old.Max}, nil))
	lift = func() { _ = unix.Prlimit(pid, unix.RLIMIT_NPROC, &old, nil) } // it may have exited
	t.Cleanup(lift)
	return lift
}

func TestIsolateWithNoProcessToSpare(t *testing.T) {
	unprivileged(t)
	started := make(chan int, 1)
	pool := open(t, spawner.Config{Command: phpWorker("isolate"), OnEvent: func(e spawner.Event) {
		if e.Kind == spawner.WorkerStarted {
			started <- e.PID
		}
	}})
	lift := forbidForks(t, <-started)
	assert.ErrorContains(t, testkit.Failure(t, testkit.Submit(t, pool, "echo", 1), wproto.Rejected), noProcess)
	lift()
	assert.Equal(t, 1, testkit.Call[int](t, pool, "echo", 1))
}

func TestThreadWithNoProcessToSpare(t *testing.T) {
	script := filepath.Join(public, "threads.php")
	require.NoError(t, os.WriteFile(script, []byte(`<?php
		require __DIR__ . '/sdk/php/autoload.php';
		final class Task implements Wproto\Runnable { public function run(array $args): string { return 'ran'; } }
		$hard = posix_getrlimit()['hard maxproc'];
		$hard = $hard === 'unlimited' ? POSIX_RLIMIT_INFINITY : $hard;
		foreach ([0, $hard] as $limit) {
			posix_setrlimit(POSIX_RLIMIT_NPROC, $limit, $hard);
			try {
				($thread = new Wproto\Thread(new Task()))->start();
				$thread->join();
				echo $thread->getResult(), "\n";
			} catch (Wproto\ThreadException $e) {
				echo $e->getMessage(), "\n";
			}
		}`), 0o644))
	require.NoError(t, os.Chmod(script, 0o644))
	unprivileged(t)
	php := exec.CommandContext(testkit.Context(t), "php", script)
	php.Dir, php.Env = public, append(os.Environ(), "WPROTO_BIN="+filepath.Join(public, "wproto"))
	out := lines(php)
	require.Len(t, out, 2)
	assert.Contains(t, out[0], "no process or descriptor to spare")
	assert.Equal(t, "ran", out[1])
}

func TestDetachWithNoProcessToSpare(t *testing.T) {
	unprivileged(t)
	dir := t.TempDir()
	store, err := detached.Open(dir)
	require.NoError(t, err)
	req, err := wproto.NewRequest(wproto.RunCommand, wproto.Command{Args: []string{"true"}})
	require.NoError(t, err)
	forbidForks(t, 0)
	_, err = store.Start(t.Context(), detached.Spec{Request: req})
	assert.ErrorContains(t, err, noProcess)
	left, _ := filepath.Glob(dir + "/[0-9a-f]*")
	assert.Empty(t, left)
}
