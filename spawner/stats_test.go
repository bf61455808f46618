package spawner_test

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner"
)

func TestStatsShowTheQueueTheOutcomesAndEachWorker(t *testing.T) {
	t.Parallel()
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		pool, _ := openOne(t, command)
		testkit.Call[any](t, pool, "sleep", 20)
		_ = testkit.Failure(t, testkit.Submit(t, pool, "fail", "no"), wproto.Failed)
		running := submit(t, pool, "sleep", []any{testkit.Forever}, wproto.WithLabels("n", "t"))
		newLedger(t).add(t, pool, 3)

		s := pool.Stats()
		assert.Equal(t, []int{1, 3, 1}, []int{s.Size, s.Queued, s.Running})
		assert.Equal(t, []uint64{1, 1, 2, 1}, []uint64{s.Outcomes[wproto.Completed], s.Outcomes[wproto.Failed], s.Run.Count, s.Started})
		assert.GreaterOrEqual(t, s.Run.Sum, 20*time.Millisecond)
		assert.GreaterOrEqual(t, s.Wait.Count, uint64(2))
		require.Len(t, s.Workers, 1)
		w := s.Workers[0]
		assert.Equal(t, []int{running.PID(), 2}, []int{w.PID, w.Served})
		assert.Greater(t, w.Memory, int64(1<<20))
		require.Len(t, w.Jobs, 1)
		assert.Equal(t, spawner.JobStats{ID: running.ID(), Method: "sleep", Name: "n", Tag: "t", Elapsed: w.Jobs[0].Elapsed}, w.Jobs[0])
		assert.Less(t, w.Jobs[0].Elapsed, w.Age)
		require.NoError(t, pool.Close())
		assert.ErrorIs(t, pool.Stats().Err, wproto.ErrClosed)
	})
}

func TestEventsComeInOrder(t *testing.T) {
	t.Parallel()
	var events []spawner.Event
	pool, _ := open(t, spawner.Config{Command: testkit.PHP(t), OnEvent: func(e spawner.Event) { events = append(events, e) }})
	job := submit(t, pool, "pid", nil, wproto.WithLabels("n", "t"))
	pid := testkit.Result[int](t, job)
	require.NoError(t, pool.Close())

	var kinds []spawner.EventKind
	for _, e := range events {
		kinds = append(kinds, e.Kind)
		assert.Equal(t, pid, e.PID, e.Kind)
	}
	require.Equal(t, []spawner.EventKind{spawner.WorkerStarted, spawner.JobStarted, spawner.JobFinished, spawner.WorkerExited}, kinds)
	finished := events[2]
	assert.Same(t, job, finished.Job)
	assert.Equal(t, []string{"pid", "n", "t"}, []string{finished.Method, finished.Name, finished.Tag})
	assert.Equal(t, wproto.Completed, finished.Outcome.Status())
}

func TestAHookCanBeSlowAndCallThePool(t *testing.T) {
	t.Parallel()
	release, nested := make(chan *spawner.Pool, 1), make(chan error, 1)
	pool, _ := open(t, spawner.Config{Command: testkit.Go(t, 1), Grace: shortGrace, OnEvent: func(e spawner.Event) {
		if e.Kind == spawner.WorkerStarted {
			pool := <-release
			_, err := wproto.Call[int](t.Context(), pool, "pid", nil)
			nested <- errors.Join(err, pool.Stats().Err, pool.Close())
		}
	}})
	jobs := newLedger(t)
	jobs.add(t, pool, 200)
	jobs.requireEachRanOnce(t)
	release <- pool
	require.NoError(t, <-nested)
}

func TestEventsSurviveLargeResultsAndAStuckLogger(t *testing.T) {
	t.Parallel()
	release, finished := make(chan struct{}), make(chan spawner.Event, 100)
	defer close(release)
	pool, _ := open(t, spawner.Config{
		Command: testkit.Go(t, 1), Workers: 2, Logger: stuckLogger{testkit.NewLog(hclog.Debug), release},
		OnEvent: func(e spawner.Event) {
			if e.Kind == spawner.JobFinished {
				finished <- e
			}
		},
	})
	for range 4 {
		testkit.Submit(t, pool, "bytes", 9<<20)
		testkit.Submit(t, pool, "pid")
	}
	for range 8 {
		select {
		case <-finished:
		case <-testkit.Context(t).Done():
			t.Fatal("an event was lost")
		}
	}
}

// keeper is a Runner that remembers its last request and job.
type keeper struct {
	*spawner.Pool
	req wproto.Request
	job *wproto.Job
}

func (k *keeper) Submit(ctx context.Context, req wproto.Request) (job *wproto.Job, err error) {
	k.req = req
	k.job, err = k.Pool.Submit(ctx, req)
	return k.job, err
}

func TestPayloadsThatOthersCanSeeNeverChange(t *testing.T) {
	t.Parallel()
	results := make(chan wproto.Payload, 100)
	watched, _ := open(t, spawner.Config{Command: testkit.Go(t, 1), OnEvent: func(e spawner.Event) {
		if e.Kind == spawner.JobFinished {
			results <- e.Outcome.Result
		}
	}})
	plain, _ := openOne(t, testkit.Go(t, 1))
	kept := &keeper{Pool: plain}
	data := binary(100_000)
	for _, r := range []wproto.Runner{watched, kept} {
		got, err := wproto.Call[[]byte](t.Context(), r, "mirror", [][]byte{data})
		require.NoError(t, err)
		clear(got)
	}
	for range 10 {
		_, err := wproto.Call[[]byte](t.Context(), plain, "mirror", [][]byte{make([]byte, len(data))})
		require.NoError(t, err)
	}
	var seen []byte
	require.NoError(t, (<-results).Decode(&seen))
	assert.True(t, bytes.Equal(data, seen), "the event's result")
	assert.True(t, bytes.Equal(data, testkit.Result[[]byte](t, kept.job)), "the job's result")
	var params [][]byte
	require.NoError(t, kept.req.Params.Decode(&params))
	assert.True(t, bytes.Equal(data, params[0]), "the request")
}
