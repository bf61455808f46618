package spawner_test

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner"
)

func kill(t *testing.T, pid int) {
	t.Helper()
	require.Positive(t, pid)
	require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
}

// pause returns once the job's process has really stopped.
func pause(t *testing.T, job *wproto.Job) {
	t.Helper()
	require.NoError(t, job.Pause())
	assert.Equal(t, wproto.Paused, job.Status())
	require.Eventually(t, func() bool {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(job.PID(), &status, syscall.WUNTRACED|syscall.WNOHANG, nil)
		return pid > 0 && status.Stopped()
	}, testkit.Patience, time.Millisecond)
}

func TestAPausedJobCanBeResumedOrCancelled(t *testing.T) {
	t.Parallel()
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		pool, _ := openOne(t, command)
		job, pending := testkit.Occupy(t.Context(), t, pool), testkit.Submit(t, pool, "pid")
		require.ErrorIs(t, pending.Pause(), wproto.ErrNotRunning)
		pause(t, job)
		require.NoError(t, job.Resume())
		assert.Equal(t, wproto.Running, job.Status())
		pause(t, job)
		job.Cancel()
		_ = testkit.Failure(t, job, wproto.Cancelled)
		assert.Equal(t, job.PID(), testkit.Result[int](t, pending))
		assert.ErrorIs(t, job.Signal(syscall.SIGKILL), wproto.ErrNotRunning)
	})
}

// CTL-3
func TestASignalledWorkerGetsNoMoreJobs(t *testing.T) {
	t.Parallel()
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		pool, _ := openOne(t, command)
		job := testkit.Occupy(t.Context(), t, pool)
		require.NoError(t, job.Signal(syscall.SIGWINCH)) // which the worker ignores
		job.Cancel()
		assert.Empty(t, testkit.Failure(t, job, wproto.Cancelled).Signal)
		assert.NotEqual(t, job.PID(), testkit.Call[int](t, pool, "pid"))
	})
}

// CTL-2
func TestASignalReachesItsJobAndNotTheNext(t *testing.T) {
	t.Parallel()
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		pool, _ := openOne(t, command)
		job, next := testkit.Occupy(t.Context(), t, pool), newLedger(t)
		next.add(t, pool, 5)
		require.NoError(t, job.Signal(syscall.SIGKILL))
		assert.Equal(t, "SIGKILL", testkit.Failure(t, job, wproto.Crashed).Signal)
		next.requireEachRanOnce(t)
	})
}

func TestAJobThatSharesItsWorkerCannotBeSignalled(t *testing.T) {
	t.Parallel()
	pool, _ := openOne(t, testkit.Go(t, 2))
	job, other := testkit.Occupy(t.Context(), t, pool), testkit.Occupy(t.Context(), t, pool)
	require.ErrorIs(t, job.Pause(), wproto.ErrShared)
	require.ErrorIs(t, job.Signal(syscall.SIGKILL), wproto.ErrShared)
	other.Cancel()
	_ = testkit.Failure(t, other, wproto.Cancelled)

	pause(t, job)
	next := testkit.Submit(t, pool, "pid")
	assert.Equal(t, wproto.Pending, next.Status(), "a paused worker gets no job")
	require.NoError(t, job.Resume())
	job.Cancel()
	assert.Equal(t, job.PID(), testkit.Result[int](t, next))
}

// CTL-2
func TestAKillWaitsForTheWorkersOtherJobs(t *testing.T) {
	t.Parallel()
	pool, log := open(t, spawner.Config{Command: testkit.Go(t, 2), Grace: shortGrace})
	stuck := testkit.Submit(t, pool, "block", testkit.Forever)
	begun := testkit.NewFIFO(t)
	other := testkit.Submit(t, pool, "record", begun.Path, "spared", (5 * shortGrace).Milliseconds())
	begun.Next(t)
	stuck.Cancel()
	assert.Equal(t, "spared", testkit.Result[string](t, other))
	_ = testkit.Failure(t, stuck, wproto.Cancelled)
	log.Await(t, fmt.Sprintf("worker %d ", stuck.PID()))
	requireGone(t, stuck.PID())
}

// CAN-2, OUT-1
func TestACancelThatRacesCompletionTouchesNoOtherJob(t *testing.T) {
	t.Parallel()
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		pool, _ := openOne(t, command)
		pid := testkit.Call[int](t, pool, "pid")
		for i := range 100 {
			job, next := testkit.Submit(t, pool, "sleep", i%2), testkit.Submit(t, pool, "pid")
			time.AfterFunc(time.Duration(i)*15*time.Microsecond, job.Cancel)
			outcome, err := job.Wait(testkit.Context(t))
			require.NoError(t, err)
			require.Contains(t, []wproto.Status{wproto.Completed, wproto.Cancelled}, outcome.Status())
			require.Equal(t, pid, testkit.Result[int](t, next))
		}
		outcomes := pool.Stats().Outcomes
		assert.EqualValues(t, 201, outcomes[wproto.Completed]+outcomes[wproto.Cancelled])
	})
}

// A fork can be announced in the same read as the reply that lets its job start.
func TestAWatchedForkKeepsItsOwnPID(t *testing.T) {
	t.Parallel()
	pool, _ := openOne(t, append(testkit.PHP(t), "isolate"))
	var jobs []*wproto.Job
	for range 300 {
		job, err := pool.Submit(t.Context(), wproto.Request{Method: "pid", Watch: true})
		require.NoError(t, err)
		jobs = append(jobs, job)
	}
	for _, job := range jobs {
		require.Equal(t, testkit.Result[int](t, job), job.PID())
	}
}

func TestASignalReachesAForkOrIsRefused(t *testing.T) {
	t.Parallel()
	pool, _ := openOne(t, append(testkit.PHP(t), "isolate"))
	for range 10 {
		job := testkit.Submit(t, pool, "sleep", testkit.Forever)
		require.Eventually(t, func() bool { return job.Signal(syscall.SIGUSR1) == nil }, testkit.Patience, 50*time.Microsecond)
		assert.Equal(t, "SIGUSR1", testkit.Failure(t, job, wproto.Crashed).Signal)
	}
}

func TestASignalHasItsEffectOrFailsWhenTheHostIgnoresIt(t *testing.T) {
	t.Parallel()
	if host := asHost(t, `trap '' HUP INT; exec "$@"`); host != nil {
		requirePasses(t, host)
		return
	}
	signal.Ignore(syscall.SIGUSR2)
	pool, _ := openOne(t, testkit.PHP(t))
	for name, sig := range map[string]syscall.Signal{"SIGHUP": syscall.SIGHUP, "SIGINT": syscall.SIGINT} {
		job := testkit.Occupy(t.Context(), t, pool)
		require.ErrorContains(t, job.Signal(syscall.SIGUSR2), "ignores")
		require.ErrorIs(t, job.Signal(1000), syscall.EINVAL)
		require.NoError(t, job.Signal(sig))
		assert.Equal(t, name, testkit.Failure(t, job, wproto.Crashed).Signal)
		require.NoError(t, syscall.Kill(os.Getpid(), sig), "the host still ignores it")
	}
}

func TestResumeContinuesAJobThatSomeoneElseStopped(t *testing.T) {
	t.Parallel()
	pool, _ := open(t, spawner.Config{})
	begun := testkit.NewFIFO(t)
	job := launch(t, pool, script(`echo begun >"$1"; kill -STOP $$`, begun.Path))
	begun.Next(t)
	require.Eventually(t, func() bool {
		_ = job.Resume()
		return job.Status() == wproto.Completed
	}, testkit.Patience, time.Millisecond)
}
