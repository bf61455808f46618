package spawner_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner"
)

// stubborn starts a job on app.php that only SIGKILL ends.
func stubborn(t *testing.T, pool *spawner.Pool) *wproto.Job {
	t.Helper()
	begun := testkit.NewFIFO(t)
	job := testkit.Submit(t, pool, "stubborn", begun.Path)
	begun.Next(t)
	return job
}

func TestShutdownFinishesAcceptedJobsAndRunsTheHooks(t *testing.T) {
	testkit.EachWire(t, func(t *testing.T, command []string) {
		file := filepath.Join(t.TempDir(), "shutdown")
		pool, log := open(t, spawner.Config{Command: command, Workers: 2, Args: map[string]string{"shutdown_file": file}})
		jobs := newLedger(t)
		jobs.add(t, pool, 100)
		require.NoError(t, pool.Shutdown(testkit.Context(t)))
		jobs.requireEachRanOnce(t)
		assert.Equal(t, []string{"shutdown", "shutdown"}, testkit.Lines(t, file))
		assert.Len(t, log.Find("exited with status 0"), 2)
		_, err := wproto.Submit(t.Context(), pool, "pid", nil)
		assert.ErrorIs(t, err, wproto.ErrClosed)
	})
}

func TestShutdownTurnsIntoCloseWhenItsContextEnds(t *testing.T) {
	pool, _ := openOne(t, testkit.PHP(t))
	job := testkit.Occupy(t.Context(), t, pool)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, pool.Shutdown(ctx), context.Canceled)
	_ = testkit.Failure(t, job, wproto.Cancelled)
}

func TestCloseCancelsRunningJobsAndRejectsTheRest(t *testing.T) {
	testkit.EachWire(t, func(t *testing.T, command []string) {
		pool, _ := openOne(t, command)
		running, waiting := testkit.Occupy(t.Context(), t, pool), newLedger(t)
		waiting.add(t, pool, 1)
		var closers sync.WaitGroup
		for range 3 {
			closers.Go(func() { assert.NoError(t, pool.Close()) })
		}
		closers.Wait()
		assert.Equal(t, wproto.Cancelled, running.Status())
		assert.ErrorIs(t, testkit.Failure(t, waiting.jobs[0], wproto.Rejected), wproto.ErrClosed)
		assert.Empty(t, testkit.Lines(t, waiting.path))
		assert.ErrorIs(t, syscall.Kill(running.PID(), 0), syscall.ESRCH)
	})
}

func TestCloseEndsAWorkerThatIgnoresTheEndOfItsInput(t *testing.T) {
	pool, log := open(t, spawner.Config{Command: puppet(core), Grace: shortGrace})
	testkit.Call[int](t, pool, "hang", replyID)
	require.NoError(t, pool.Close())
	log.Await(t, "killed by SIGTERM")
}

func TestClosedPoolsLeaveNoDescriptorOpen(t *testing.T) {
	count := func() int {
		pool, _ := openOne(t, testkit.Go(t, 1))
		_ = testkit.Failure(t, testkit.Submit(t, pool, "exit", 1), wproto.Crashed)
		require.NoError(t, pool.Close())
		_, err := spawner.NewPool(t.Context(), spawner.Config{Command: []string{"true"}})
		require.Error(t, err)
		fds, err := os.ReadDir("/dev/fd")
		require.NoError(t, err)
		return len(fds)
	}
	assert.Equal(t, count(), count())
}

func TestCancelStopsAJobAndKeepsItsWorker(t *testing.T) {
	testkit.EachWire(t, func(t *testing.T, command []string) {
		pool, _ := openOne(t, command)
		running, pending := testkit.Occupy(t.Context(), t, pool), testkit.Submit(t, pool, "exit", 1)
		assert.Equal(t, wproto.Pending, pending.Status())
		pending.Cancel()
		assert.True(t, testkit.Failure(t, pending, wproto.Cancelled).NotStarted)
		running.Cancel()
		assert.False(t, testkit.Failure(t, running, wproto.Cancelled).NotStarted)

		done := testkit.Submit(t, pool, "pid")
		assert.Equal(t, running.PID(), testkit.Result[int](t, done))
		done.Cancel()
		assert.Equal(t, wproto.Completed, done.Status())
	})
}

func TestCancelClimbsToSIGKILLAndSparesTheNextJob(t *testing.T) {
	pool, _ := open(t, spawner.Config{Command: app(), Grace: shortGrace})
	job := stubborn(t, pool)
	job.Cancel()
	next := testkit.Submit(t, pool, "pid")
	assert.Equal(t, "SIGKILL", testkit.Failure(t, job, wproto.Cancelled).Signal)
	assert.NotEqual(t, job.PID(), testkit.Result[int](t, next))
}

func TestTheEndOfItsContextStopsAJob(t *testing.T) {
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		pool, _ := openOne(t, command)
		ctx, cancel := context.WithCancel(t.Context())
		running := testkit.Occupy(ctx, t, pool)
		brief, stop := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer stop()
		pending, err := wproto.Submit(brief, pool, "exit", []int{1})
		if err == nil { // unless the deadline passed even sooner
			e := testkit.Failure(t, pending, wproto.TimedOut)
			assert.True(t, e.NotStarted)
			err = e
		}
		assert.ErrorIs(t, err, context.DeadlineExceeded)

		cancel()
		assert.ErrorIs(t, testkit.Failure(t, running, wproto.Cancelled), context.Canceled)
		assert.Equal(t, running.PID(), testkit.Call[int](t, pool, "pid"))
		_, err = wproto.Submit(ctx, pool, "pid", nil)
		assert.ErrorIs(t, err, context.Canceled)
	})
}

// STOP-5
func TestARetiringWorkerKeepsItsResultAndIsReplaced(t *testing.T) {
	testkit.EachWire(t, func(t *testing.T, command []string) {
		pool, log := openOne(t, command)
		before, after := newLedger(t), newLedger(t)
		before.add(t, pool, 50)
		spoil := testkit.Submit(t, pool, "spoil")
		after.add(t, pool, 50)
		assert.Equal(t, "spoiled", testkit.Result[string](t, spoil))
		before.requireEachRanOnce(t)
		after.requireEachRanOnce(t)
		for _, job := range after.jobs {
			require.NotEqual(t, spoil.PID(), job.PID())
		}
		log.Await(t, fmt.Sprintf("worker %d exited with status 0", spoil.PID()))
	})
}

// STOP-5
func TestARetiringWorkerFinishesItsOtherJobs(t *testing.T) {
	pool, log := openOne(t, testkit.Go(t, 2))
	running := testkit.Occupy(t.Context(), t, pool)
	testkit.Call[string](t, pool, "spoil")
	log.AwaitN(t, "worker started", 2)
	assert.Equal(t, wproto.Running, running.Status())
	running.Cancel()
	_ = testkit.Failure(t, running, wproto.Cancelled)
	log.Await(t, fmt.Sprintf("worker %d exited with status 0", running.PID()))
	assert.NotEqual(t, running.PID(), testkit.Call[int](t, pool, "pid"))
}
