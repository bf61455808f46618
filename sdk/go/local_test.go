package worker_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	worker "github.com/wproto/wproto/sdk/go"
)

// napper returns a worker whose method "nap" ignores its context for so many seconds, on synctest's clock.
func napper(concurrency int) *worker.Worker {
	w := &worker.Worker{Concurrency: concurrency}
	worker.Handle(w, "nap", func(_ context.Context, p struct{ Seconds int }) (string, error) {
		time.Sleep(time.Duration(p.Seconds) * time.Second)
		return "awake", nil
	})
	return w
}

func nap(ctx context.Context, t *testing.T, r wproto.Runner, seconds int, opts ...wproto.Option) *wproto.Job {
	t.Helper()
	job, err := wproto.Submit(ctx, r, "nap", []int{seconds}, opts...)
	require.NoError(t, err)
	return job
}

// endsAfter waits for a job, which must end so many seconds after it was submitted.
func endsAfter(t *testing.T, job *wproto.Job, seconds time.Duration, status wproto.Status) *wproto.Error {
	t.Helper()
	outcome, err := job.Wait(context.Background())
	require.NoError(t, err)
	assert.Equal(t, status, outcome.Status(), outcome.Err())
	assert.Equal(t, seconds*time.Second, job.Times().Finished.Sub(job.Times().Submitted))
	return outcome.Error
}

func TestACallerHearsOnTimeFromAHandlerThatIgnoresItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, began := napper(5), time.Now()
		brief, stop := context.WithTimeout(t.Context(), 3*time.Second)
		defer stop()
		gone, leave := context.WithCancel(t.Context())
		limited, cancelled := nap(t.Context(), t, w, 60, wproto.WithTimeout(time.Second)), nap(t.Context(), t, w, 60)
		late, abandoned := nap(brief, t, w, 60), nap(gone, t, w, 60)
		abandonedAndLimited := nap(gone, t, w, 60, wproto.WithTimeout(4*time.Second))
		next := nap(t.Context(), t, w, 1, wproto.WithTimeout(2*time.Second))
		synctest.Wait()
		cancelled.Cancel()
		leave()

		e := endsAfter(t, limited, 1, wproto.TimedOut)
		assert.ErrorIs(t, e, wproto.ErrTimeout)
		assert.EqualError(t, e, "job timed out: it ran past its limit of 1s")
		_ = endsAfter(t, cancelled, 2, wproto.Cancelled)
		_ = endsAfter(t, late, 3, wproto.TimedOut)
		_ = endsAfter(t, abandonedAndLimited, 4, wproto.Cancelled)
		_ = endsAfter(t, abandoned, 30, wproto.Cancelled)
		<-limited.Stopped()
		assert.Equal(t, time.Minute, time.Since(began))
		_ = endsAfter(t, next, 61, wproto.Completed) // it waited for a slot, which is not run time
	})
}

func TestJobsInProcessTakeTurnsUpToTheConcurrency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := napper(2)
		var jobs []*wproto.Job
		for range 5 {
			jobs = append(jobs, nap(t.Context(), t, w, 1))
		}
		for i, job := range jobs {
			_ = endsAfter(t, job, time.Duration(1+i/2), wproto.Completed)
		}
	})
}

func TestJobsInProcessRunOneAtATimeByDefault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := napper(0)
		nap(t.Context(), t, w, 1)
		_ = endsAfter(t, nap(t.Context(), t, w, 1), 2, wproto.Completed)
	})
}

func TestAJobThatWaitsInProcessCanBeDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := napper(1)
		first := nap(t.Context(), t, w, 5, wproto.WithQueueTimeout(time.Nanosecond))
		late, cancelled := nap(t.Context(), t, w, 5, wproto.WithQueueTimeout(time.Second)), nap(t.Context(), t, w, 5)
		last := nap(t.Context(), t, w, 5)
		synctest.Wait()
		assert.Equal(t, wproto.Pending, late.Status())
		assert.ErrorIs(t, late.Pause(), wproto.ErrNotRunning)
		assert.ErrorIs(t, first.Pause(), wproto.ErrShared)
		cancelled.Cancel()

		assert.True(t, endsAfter(t, cancelled, 0, wproto.Cancelled).NotStarted)
		assert.True(t, endsAfter(t, late, 1, wproto.TimedOut).NotStarted)
		_ = endsAfter(t, last, 10, wproto.Completed)
	})
}

func TestAFullQueueInProcessBlocksOrRejects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := napper(1)
		nap(t.Context(), t, w, 5)
		synctest.Wait()
		for range 10_000 {
			nap(t.Context(), t, w, 0, wproto.NoWait())
		}
		_, err := wproto.Submit(t.Context(), w, "nap", nil, wproto.NoWait())
		assert.ErrorIs(t, err, wproto.ErrQueueFull)
		_, err = wproto.Submit(t.Context(), w, "nap", nil, wproto.WithQueueTimeout(time.Second))
		assert.ErrorIs(t, err, wproto.ErrTimeout)
		_ = endsAfter(t, nap(t.Context(), t, w, 0), 4, wproto.Completed)
	})
}

func TestASlowStartCountsAsWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := napper(1)
		w.OnStart = func(wproto.Payload) error { time.Sleep(5 * time.Second); return nil }
		_, err := wproto.Submit(t.Context(), w, "nap", nil, wproto.WithQueueTimeout(time.Second))
		assert.ErrorIs(t, err, wproto.ErrTimeout)
		_ = endsAfter(t, nap(t.Context(), t, w, 1, wproto.WithTimeout(2*time.Second)), 5, wproto.Completed)
	})
}

func TestChildrenInProcessTakeTheirParentsSlotAndEndWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := napper(1)
		var left *wproto.Job
		worker.Handle(w, "wait", wait)
		worker.Handle(w, "parent", func(ctx context.Context, _ none) (_ any, err error) {
			time.Sleep(time.Second)
			for _, r := range []wproto.Runner{worker.Host(ctx), w} {
				_, err = wproto.Call[any](ctx, r, "nap", []int{1})
				assert.NoError(t, err)
			}
			time.Sleep(time.Second)
			left, err = wproto.Submit(context.Background(), worker.Host(ctx), "wait", nil)
			return nil, err
		})
		parent, other := testkit.Submit(t, w, "parent"), nap(t.Context(), t, w, 1)
		_ = endsAfter(t, parent, 4, wproto.Completed)
		_ = endsAfter(t, left, 0, wproto.Cancelled)
		_ = endsAfter(t, other, 5, wproto.Completed)
	})
}

func TestAStreamWithASlowReaderLetsOthersRunButNeverBesideIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &worker.Worker{Concurrency: 1}
		var inside atomic.Int32
		work := func() {
			assert.EqualValues(t, 1, inside.Add(1))
			time.Sleep(time.Millisecond)
			inside.Add(-1)
		}
		worker.Handle(w, "work", func(context.Context, none) (any, error) { work(); return nil, nil })
		worker.HandleStream(w, "items", func(_ context.Context, _ none, send func(int) error) (err error) {
			for i := 0; i < 200 && err == nil; i++ {
				work()
				err = send(i)
			}
			return err
		})
		items := 0
		for _, err := range wproto.Stream[int](t.Context(), w, "items", nil) {
			require.NoError(t, err)
			testkit.Call[any](t, w, "work")
			items++
		}
		assert.Equal(t, 200, items)
	})
}

func TestShutdownInProcessWaitsForJobsAndRunsTheHook(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, began, calls := napper(1), time.Now(), 0
		w.OnShutdown = func() error { calls++; return errors.New("no flush") }
		worker.Handle(w, "parent", func(ctx context.Context, _ none) (string, error) {
			return wproto.Call[string](ctx, worker.Host(ctx), "nap", []int{1})
		})
		nap(t.Context(), t, w, 5)
		parent := testkit.Submit(t, w, "parent")
		brief, stop := context.WithTimeout(t.Context(), time.Second)
		defer stop()
		assert.ErrorIs(t, w.Shutdown(brief), context.DeadlineExceeded)
		_, err := wproto.Submit(t.Context(), w, "nap", nil)
		assert.ErrorIs(t, err, wproto.ErrClosed)

		assert.EqualError(t, w.Shutdown(t.Context()), "no flush")
		assert.Equal(t, 6*time.Second, time.Since(began))
		assert.Equal(t, 1, calls)
		assert.Equal(t, "awake", testkit.Result[string](t, parent))
	})
}

func TestAFailedAfterJobHookRetiresAWorkerInProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := napper(1)
		w.AfterJob = func(context.Context) error { return errors.New("no rollback") }
		first, queued := nap(t.Context(), t, w, 1), nap(t.Context(), t, w, 1)
		_ = endsAfter(t, first, 1, wproto.Completed)
		assert.ErrorContains(t, endsAfter(t, queued, 1, wproto.Rejected), "no rollback")
		_, err := wproto.Submit(t.Context(), w, "nap", nil)
		assert.ErrorIs(t, err, wproto.ErrNoWorker)
	})
}

func TestAJobInProcessTellsOfItsStartAndKnowsItsLabels(t *testing.T) {
	w, pid := worker.New(), 0
	worker.Handle(w, "m", func(ctx context.Context, _ none) (worker.Job, error) { return worker.JobFrom(ctx), nil })
	got, err := wproto.Call[worker.Job](testkit.Context(t), w, "m", nil,
		wproto.OnStart(func(p int) { pid = p }), wproto.WithLabels("n", "t"), wproto.WithTraceparent("00-1"))
	require.NoError(t, err)
	assert.Equal(t, worker.Job{Method: "m", Attempt: 1, Name: "n", Tag: "t", Traceparent: "00-1"}, got)
	assert.Equal(t, os.Getpid(), pid)
}

func TestWhatCannotHaveItsEffectInProcessIsRefused(t *testing.T) {
	for want, req := range map[string]wproto.Request{
		`no pool is named "gpu"`: {Pool: "gpu"},
		"no output":              {Output: wproto.OutputCaptured},
		"no output of its own":   {OutputFile: "log"},
		"live input":             {Input: &wproto.Input{}},
	} {
		req.Method = "nap"
		_, err := napper(1).Submit(t.Context(), req)
		assert.ErrorIs(t, err, wproto.ErrRejected)
		assert.ErrorContains(t, err, want)
	}
	_, err := wproto.Submit(t.Context(), napper(-1), "nap", nil)
	assert.ErrorContains(t, err, "Concurrency is -1")
}

func TestResultsAndItemsInProcessKeepToTheLimits(t *testing.T) {
	w, deep := worker.New(), json.RawMessage(strings.Repeat("[", 600)+strings.Repeat("]", 600))
	worker.Handle(w, "result", func(context.Context, none) (any, error) { return deep, nil })
	worker.HandleStream(w, "item", func(_ context.Context, _ none, send func(any) error) error { return send(deep) })
	_, err := call[any](t, w, "result", "[]")
	assert.ErrorIs(t, err, wproto.ErrTooLarge)
	for _, err = range wproto.Stream[any](testkit.Context(t), w, "item", nil) {
		require.Error(t, err)
	}
	assert.ErrorContains(t, err, "item nests deeper")
}

func TestAHandlerThatEndsItsGoroutineFreesItsSlot(t *testing.T) {
	w := napper(1)
	worker.Handle(w, "exit", func(context.Context, none) (any, error) { runtime.Goexit(); return nil, nil })
	assert.ErrorContains(t, testkit.Failure(t, testkit.Submit(t, w, "exit"), wproto.Crashed), "Goexit")
	assert.Equal(t, "awake", testkit.Call[string](t, w, "nap", 0))
}
