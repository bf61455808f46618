package spawner_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner"
)

var grower = []string{"php", "testdata/supervised.php"}

func awaitStats(t *testing.T, pool *spawner.Pool, reached func(spawner.Stats) bool) {
	t.Helper()
	require.Eventually(t, func() bool { return reached(pool.Stats()) }, testkit.Patience, 2*time.Millisecond)
}

func awaitWorkers(t *testing.T, pool *spawner.Pool, n int) {
	t.Helper()
	awaitStats(t, pool, func(s spawner.Stats) bool { return len(s.Workers) == n })
}

// jobsPerWorker runs n jobs, all submitted at once, and counts them by process.
func jobsPerWorker(t *testing.T, cfg spawner.Config, n int) map[int]int {
	t.Helper()
	pool, _ := open(t, cfg)
	jobs, counts := newLedger(t), map[int]int{}
	jobs.add(t, pool, n)
	jobs.requireEachRanOnce(t)
	for _, job := range jobs.jobs {
		counts[job.PID()]++
	}
	return counts
}

func TestNoWorkerRunsMoreJobsThanItsLimit(t *testing.T) {
	t.Parallel()
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		cfg := spawner.Config{Command: command, Workers: 2}
		cfg.Recycle.Jobs = 50
		for _, n := range jobsPerWorker(t, cfg, 300) {
			assert.LessOrEqual(t, n, 50)
		}
	})
}

func TestEachJobCanHaveAFreshProcessThatStartedAhead(t *testing.T) {
	t.Parallel()
	for _, command := range [][]string{testkit.PHP(t), testkit.Go(t, 4)} {
		cfg := spawner.Config{Command: command}
		cfg.Recycle.Jobs = 1
		assert.Len(t, jobsPerWorker(t, cfg, 6), 6)

		pool, log := open(t, cfg)
		testkit.Occupy(t.Context(), t, pool)
		log.AwaitN(t, "worker started", 2)
	}
}

func TestAnOldWorkerIsReplacedWithoutHarmToItsJob(t *testing.T) {
	t.Parallel()
	cfg := spawner.Config{Command: testkit.Go(t, 1), Grace: shortGrace}
	cfg.Recycle.Age = briefly
	pool, _ := open(t, cfg)
	job := testkit.Submit(t, pool, "sleep", (4 * briefly).Milliseconds())
	testkit.Result[any](t, job)
	requireGone(t, job.PID())
	assert.NotEqual(t, job.PID(), testkit.Call[int](t, pool, "pid"))
	assert.Zero(t, pool.Stats().Crashed)
}

func TestAWorkerThatHasGrownIsReplaced(t *testing.T) {
	t.Parallel()
	cfg := spawner.Config{Command: grower}
	cfg.Recycle.Memory = 80 << 20
	pool, _ := open(t, cfg)
	pid := testkit.Call[int](t, pool, "grow", 96<<20)
	requireGone(t, pid)
	assert.NotEqual(t, pid, testkit.Call[int](t, pool, "pid"))
	assert.Zero(t, pool.Stats().Crashed)
}

func TestAWorkerOverTheMemoryLimitIsKilledInItsJob(t *testing.T) {
	t.Parallel()
	pool, _ := open(t, spawner.Config{Command: grower, MemoryLimit: 80 << 20})
	job, next := testkit.Submit(t, pool, "grow", 96<<20, 600), testkit.Submit(t, pool, "pid")
	assert.ErrorContains(t, testkit.Failure(t, job, wproto.Crashed), "memory")
	assert.NotEqual(t, job.PID(), testkit.Result[int](t, next))
}

func TestTheMemoryLimitSeesEveryDescendant(t *testing.T) {
	t.Parallel()
	const hog = `import time; held = b"x" * (96 << 20); time.sleep(600)`
	for name, command := range map[string]wproto.Command{
		"orphan": script(`(python3 -c "$1" &); sleep 600`, hog),
		"child of a thread, in a group of its own": {Args: []string{"python3", "-c", `
import subprocess, sys, threading
hog = "import ctypes; ctypes.CDLL(None).prctl(1, 9); " + sys.argv[1]  # dies with its parent
threading.Thread(target=lambda: subprocess.run([sys.executable, "-c", hog], start_new_session=True)).start()`, hog}},
	} {
		pool, _ := open(t, spawner.Config{MemoryLimit: 80 << 20})
		assert.ErrorContains(t, testkit.Failure(t, launch(t, pool, command), wproto.Crashed), "memory limit", name)
	}
}

func TestIdleWorkersStopDownToTheMinimumAndComeBack(t *testing.T) {
	t.Parallel()
	for least := range 2 {
		pool, _ := open(t, spawner.Config{Command: testkit.Go(t, 1), Workers: 3, MinWorkers: least, IdleTimeout: briefly})
		awaitWorkers(t, pool, least)
		for range 3 {
			testkit.Occupy(t.Context(), t, pool)
		}
		assert.Equal(t, 3, pool.Stats().Running)
	}
}

func TestResizeAddsWorkersAndRemovesThemAfterTheirJobs(t *testing.T) {
	t.Parallel()
	pool, _ := openOne(t, testkit.PHP(t))
	require.Error(t, pool.Resize(-1))
	require.NoError(t, pool.Resize(3))
	var running []*wproto.Job
	for range 3 {
		running = append(running, testkit.Occupy(t.Context(), t, pool))
	}
	require.NoError(t, pool.Resize(1))
	queued := newLedger(t)
	queued.add(t, pool, 50)
	for _, job := range running {
		assert.Equal(t, wproto.Running, job.Status())
		job.Cancel()
	}
	queued.requireEachRanOnce(t)
	awaitWorkers(t, pool, 1)
	require.NoError(t, pool.Close())
	assert.ErrorIs(t, pool.Resize(2), wproto.ErrClosed)
}

func TestStatsFollowFailingStartsAndTheRecovery(t *testing.T) {
	t.Parallel()
	flag := filepath.Join(t.TempDir(), "broken")
	pool, _ := openOne(t, testkit.Shell(`test -e "$1" && exit 4; shift; exec "$@"`, append([]string{flag}, testkit.PHP(t)...)...))
	require.NoError(t, os.WriteFile(flag, nil, 0o600))
	_ = testkit.Failure(t, testkit.Submit(t, pool, "exit", 1), wproto.Crashed)
	awaitStats(t, pool, func(s spawner.Stats) bool { return s.Err != nil })
	stats := pool.Stats()
	require.ErrorIs(t, stats.Err, wproto.ErrNoWorker)
	assert.Positive(t, stats.StartFailures)
	assert.EqualValues(t, 1, stats.Crashed)
	require.NoError(t, os.Remove(flag))
	awaitStats(t, pool, func(s spawner.Stats) bool { return s.Err == nil })
	testkit.Call[int](t, pool, "pid")
}

func TestSupervisionLeavesNoDescriptorOpen(t *testing.T) {
	count := func() int {
		cfg := spawner.Config{Command: testkit.Go(t, 1), MemoryLimit: 1 << 30}
		cfg.Recycle.Jobs = 1
		pool, _ := open(t, cfg)
		require.NoError(t, pool.Resize(2))
		testkit.Call[int](t, pool, "pid")
		require.NoError(t, pool.Reload(testkit.Context(t), spawner.Config{}))
		require.Error(t, pool.Reload(testkit.Context(t), spawner.Config{Command: []string{"false"}}))
		pool.Stats()
		require.NoError(t, pool.Close())
		fds, err := os.ReadDir("/dev/fd")
		require.NoError(t, err)
		return len(fds)
	}
	assert.Equal(t, count(), count())
}

func TestCloseEndsAJobThatWaitsForItsRetry(t *testing.T) {
	pool, _ := openOne(t, testkit.Go(t, 1))
	job := testkit.Submit(t, wproto.Retry(pool, wproto.RetryPolicy{Backoff: time.Hour}), "exit", 3)
	testkit.Call[int](t, pool, "pid") // comes after the first try
	require.NoError(t, pool.Close())
	_ = testkit.Failure(t, job, wproto.Crashed)
}
