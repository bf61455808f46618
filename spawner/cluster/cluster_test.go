package cluster

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner"
)

func TestMain(m *testing.M) { testkit.Main(m) }

const lease = 400 * time.Millisecond

func open(t *testing.T, server *testkit.NATSServer, cfg Config) *Queue {
	nc, err := nats.Connect(server.URL, nats.MaxReconnects(-1), nats.ReconnectWait(20*time.Millisecond))
	require.NoError(t, err)
	t.Cleanup(nc.Close)
	cfg.Queue, cfg.Lease = "q", cmp.Or(cfg.Lease, lease)
	q, err := Open(testkit.Context(t), nc, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, q.Close()) })
	return q
}

func fresh(t *testing.T) *Queue { return open(t, testkit.NATS(t), Config{}) }

func newPool(t *testing.T, command []string) *spawner.Pool {
	pool, err := spawner.NewPool(testkit.Context(t), spawner.Config{Command: command, Workers: 1, Logger: hclog.NewNullLogger()})
	require.NoError(t, err)
	t.Cleanup(func() { _ = pool.Close() })
	return pool
}

// consume returns a function that drains the consumer, and returns Consume's error.
func consume(t *testing.T, q *Queue, pool *spawner.Pool) func() error {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- q.Consume(ctx, pool) }()
	drain := sync.OnceValue(func() error { cancel(); return <-done })
	t.Cleanup(func() { cancel(); _ = pool.Close(); _ = drain() })
	return drain
}

func work(t *testing.T, q *Queue) func() error { return consume(t, q, newPool(t, testkit.Go(t, 1))) }

func submit(t *testing.T, r wproto.Runner, id, method string, params ...any) *wproto.Job {
	job, err := wproto.Submit(testkit.Context(t), r, method, params, wproto.WithID(id))
	require.NoError(t, err)
	return job
}

func attach(t *testing.T, q *Queue, id string) *wproto.Job {
	job, err := q.Attach(testkit.Context(t), id)
	require.NoError(t, err)
	return job
}

func plant(t *testing.T, q *Queue, kind, id string, data []byte) {
	_, err := q.js.Publish(testkit.Context(t), q.subject(kind, keyOf(id, 1)), data)
	require.NoError(t, err)
}

func fixture(t *testing.T, name string) []byte {
	data, err := os.ReadFile(filepath.Join("testdata", "v1", name))
	require.NoError(t, err)
	return data
}

func eventually(t *testing.T, f func() bool) {
	require.Eventually(t, f, testkit.Patience, 10*time.Millisecond)
}

func awaitQueued(t *testing.T, q *Queue, n uint64) {
	eventually(t, func() bool { info, err := q.jobs.Info(t.Context()); return err == nil && info.State.Msgs == n })
}

func TestJobWaitsThroughARestartAndIsFetchedByID(t *testing.T) {
	t.Parallel()
	const id = "a.b > * é"
	server, path := testkit.NATS(t), filepath.Join(t.TempDir(), "runs")
	first := open(t, server, Config{})
	left := submit(t, first, id, "record", path, "ran")
	require.NoError(t, first.Close())
	require.ErrorContains(t, testkit.Failure(t, left, wproto.Cancelled), "may still run")

	q := open(t, server, Config{})
	attached, twin := attach(t, q, id), submit(t, q, id, "record", path, "ran")
	server.Restart(t)
	consume(t, open(t, server, Config{}), newPool(t, testkit.PHP(t)))
	for _, job := range []*wproto.Job{attached, twin} {
		testkit.Result[any](t, job)
		require.Equal(t, id, job.ID())
	}
	testkit.Result[any](t, submit(t, q, id, "record", path, "ran"))
	awaitQueued(t, q, 0)
	require.Equal(t, []string{"ran"}, testkit.Lines(t, path))
	_, err := q.Attach(t.Context(), "*")
	require.ErrorIs(t, err, ErrUnknownJob)
}

func TestLongJobSurvivesARestartAndADrain(t *testing.T) {
	t.Parallel()
	server, begun := testkit.NATS(t), testkit.NewFIFO(t)
	q := open(t, server, Config{})
	drain := work(t, open(t, server, Config{}))
	job := submit(t, q, "", "record", begun.Path, "begun", 5*lease.Milliseconds())
	begun.Next(t)
	work(t, open(t, server, Config{}))
	server.Restart(t)
	require.NoError(t, drain())
	testkit.Result[any](t, job)
}

func TestAKilledServerLosesNoJobAndRepeatsNone(t *testing.T) {
	t.Parallel()
	server, path := testkit.NATS(t), filepath.Join(t.TempDir(), "runs")
	q, pool := open(t, server, Config{}), newPool(t, testkit.Go(t, 1))
	consume(t, open(t, server, Config{}), pool)
	testkit.Result[any](t, submit(t, q, "finished", "record", path, "finished"))
	jobs := []*wproto.Job{submit(t, q, "running", "record", path, "running", 2*lease.Milliseconds())}
	eventually(t, func() bool { return len(testkit.Lines(t, path)) == 2 })
	jobs = append(jobs, submit(t, q, "queued", "record", path, "queued"))

	server.Stop()
	eventually(t, func() bool { return pool.Stats().Running == 0 }) // so the server is away for longer than a lease
	server.Restart(t)

	for _, job := range append(jobs, submit(t, q, "finished", "record", path, "finished")) {
		require.Equal(t, job.ID(), testkit.Result[string](t, job))
	}
	awaitQueued(t, q, 0)
	require.Equal(t, []string{"finished", "running", "queued"}, testkit.Lines(t, path))
}

func TestCloseEndsAJobThatWaitsForItsRetry(t *testing.T) {
	t.Parallel()
	server := testkit.NATS(t)
	q := open(t, server, Config{})
	work(t, open(t, server, Config{}))
	job := submit(t, wproto.Retry(q, wproto.RetryPolicy{Backoff: time.Hour}), "", "exit", 3)
	eventually(t, func() bool { return len(q.waiters()) == 0 })
	require.NoError(t, q.Close())
	_ = testkit.Failure(t, job, wproto.Crashed)
}

func TestSilentHolderCrashesItsJobWhichARetryRunsAgain(t *testing.T) {
	t.Parallel()
	q := fresh(t)
	job := submit(t, wproto.Retry(q, wproto.RetryPolicy{}), "", "context")
	plant(t, q, "record", job.ID(), fixture(t, "claim"))
	claim, err := q.read(t.Context(), keyOf(job.ID(), 1))
	require.NoError(t, err)
	work(t, q)
	require.Equal(t, 2, testkit.Result[struct{ Attempt int }](t, job).Attempt)
	require.Equal(t, 2, testkit.Result[struct{ Attempt int }](t, attach(t, q, job.ID())).Attempt)

	late := &delivery{consumer: &consumer{Queue: q, storing: t.Context()}, key: keyOf(job.ID(), 1), holder: claim.Holder, record: claim}
	require.NoError(t, late.conclude(wproto.Outcome{}, false))
	_ = testkit.Failure(t, submit(t, q, job.ID(), "context"), wproto.Crashed)
}

func TestAConsumerFrozenPastTheRetentionDoesNotStartItsJob(t *testing.T) {
	t.Parallel()
	q := fresh(t)
	job := submit(t, q, "", "pid")
	d := &delivery{
		consumer: &consumer{Queue: q, storing: t.Context()}, msg: &nats.Msg{},
		key: keyOf(job.ID(), 1), holder: "frozen", asked: time.Now().Add(-q.cfg.Retention),
	}
	require.NoError(t, d.claim())
	require.False(t, d.mine())
	require.ErrorContains(t, testkit.Failure(t, attach(t, q, job.ID()), wproto.Crashed), "held up")
}

func TestACallerThatMissedAnExpiredOutcomeStopsWaiting(t *testing.T) {
	t.Parallel()
	q := open(t, testkit.NATS(t), Config{Retention: time.Second})
	job := submit(t, wproto.Retry(q, wproto.RetryPolicy{}), "", "pid")
	eventually(t, func() bool { return time.Since(job.Times().Submitted) > time.Second })
	require.NoError(t, q.jobs.Purge(t.Context())) // leaves what an acknowledgement and an expiry would
	require.ErrorContains(t, testkit.Failure(t, job, wproto.Crashed), "not read in time")
}

func TestCancellationAndDeadlines(t *testing.T) {
	t.Parallel()
	server, path := testkit.NATS(t), filepath.Join(t.TempDir(), "runs")
	q := open(t, server, Config{Retention: time.Second})
	queued := submit(t, q, "", "record", path, "cancelled")
	attach(t, open(t, server, Config{}), queued.ID()).Cancel()
	require.True(t, testkit.Failure(t, queued, wproto.Cancelled).NotStarted)
	impatient, err := wproto.Submit(t.Context(), q, "record", []any{path, "impatient"}, wproto.WithQueueTimeout(time.Millisecond))
	require.NoError(t, err)
	require.True(t, testkit.Failure(t, impatient, wproto.TimedOut).NotStarted)

	work(t, open(t, server, Config{}))
	running := testkit.Occupy(testkit.Context(t), t, q)
	running.Cancel()
	require.False(t, testkit.Failure(t, running, wproto.Cancelled).NotStarted)
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	slow, err := wproto.Submit(ctx, q, "sleep", []int{testkit.Forever})
	require.NoError(t, err)
	_ = testkit.Failure(t, slow, wproto.TimedOut)

	eventually(t, func() bool { _, err := q.Attach(t.Context(), queued.ID()); return err != nil }) // the outcome expires
	require.Empty(t, testkit.Lines(t, path))
}

func TestTakesOnlyWhatThePoolHasRoomFor(t *testing.T) {
	t.Parallel()
	q, pool, begun := fresh(t), newPool(t, testkit.Go(t, 2)), testkit.NewFIFO(t)
	for range 6 {
		submit(t, q, "", "record", begun.Path, "begun", testkit.Forever)
	}
	consume(t, q, pool)
	for workers := 1; workers <= 2; workers++ {
		require.NoError(t, pool.Resize(workers))
		begun.Next(t)
		begun.Next(t)
		require.EqualValues(t, 2*workers, q.reached())
	}
}

func TestPoolWithoutWorkersLeavesJobsToOthers(t *testing.T) {
	t.Parallel()
	q, broken := fresh(t), filepath.Join(t.TempDir(), "broken")
	pool := newPool(t, testkit.Shell(`test ! -e '`+broken+`' && exec "$@"`, testkit.Go(t, 1)...))
	consume(t, q, pool)
	require.NoError(t, os.WriteFile(broken, nil, 0o600))
	_ = testkit.Failure(t, submit(t, q, "", "exit", 3), wproto.Crashed)
	first, second := submit(t, q, "", "subtract", 3, 1), submit(t, q, "", "subtract", 4, 1)
	eventually(t, func() bool { return pool.Stats().Err != nil })
	work(t, q)
	require.Equal(t, 2, testkit.Result[int](t, first))
	require.Equal(t, 3, testkit.Result[int](t, second))
}

func TestPayloads(t *testing.T) {
	t.Parallel()
	q := open(t, testkit.NATS(t, "max_payload: 4096"), Config{})
	work(t, q)
	_, err := wproto.Submit(t.Context(), q, "echo", []string{strings.Repeat("x", 4000)})
	require.ErrorIs(t, err, wproto.ErrTooLarge)
	require.ErrorContains(t, err, "4096")
	e := testkit.Failure(t, submit(t, q, "", "repeat", "x", 4000), wproto.Failed)
	require.ErrorIs(t, e, wproto.ErrTooLarge)
	require.ErrorContains(t, e, "4096")
	require.Len(t, testkit.Call[[]any](t, q, "count", 3), 3)
	parts := [][]byte{{0, '\n', 255}, {1}}
	require.Equal(t, parts, testkit.Call[struct{ Parts [][]byte }](t, q, "blobs", parts).Parts)
}

func TestRefusalsOnBothSides(t *testing.T) {
	t.Parallel()
	q := fresh(t)
	work(t, q)
	for _, req := range []wproto.Request{
		{Method: "rpc.run"}, {Method: "rpc.resize"}, {Method: "wproto.task"}, {Method: "pid", Pool: "p"}, {Method: "pid", OutputFile: "f"},
	} {
		_, err := q.Submit(t.Context(), req)
		require.ErrorContains(t, err, "a queue does not")
		id := q.unique()
		plant(t, q, "job", id, []byte(`{"version":1}`+"\n"+
			`{"jsonrpc":"2.0","id":1,"method":"`+req.Method+`","meta":{"pool":"`+req.Pool+`","output_file":"`+req.OutputFile+`"}}`))
		require.ErrorContains(t, testkit.Failure(t, attach(t, q, id), wproto.Rejected), "a queue does not")
	}
	for _, name := range []string{"", "a.b", "*", ">", "a b", "a\n"} {
		_, err := Open(t.Context(), q.nc, Config{Queue: name})
		require.ErrorContains(t, err, "a queue name")
	}
}

func TestFormatVersions(t *testing.T) {
	t.Parallel()
	log := testkit.NewLog(hclog.Warn)
	q := open(t, testkit.NATS(t), Config{Logger: log})
	plant(t, q, "job", "newer", []byte(`{"version":2}`))
	plant(t, q, "job", "job", fixture(t, "job"))
	plant(t, q, "record", "done", fixture(t, "outcome"))
	work(t, q)
	require.Equal(t, [][]byte{[]byte("hi")}, testkit.Result[struct{ Parts [][]byte }](t, attach(t, q, "job")).Parts)
	require.Equal(t, 19, testkit.Result[int](t, attach(t, q, "done")))
	log.AwaitN(t, "unknown format version 2", 2)
	awaitQueued(t, q, 1)
}
