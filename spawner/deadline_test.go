package spawner_test

import (
	"context"
	"io"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner"
)

// briefly is a limit that a test waits out.
const briefly = 100 * time.Millisecond

// submit starts a job with options, and params by position.
func submit(t *testing.T, r wproto.Runner, method string, params []any, opts ...wproto.Option) *wproto.Job {
	t.Helper()
	job, err := wproto.Submit(testkit.Context(t), r, method, params, opts...)
	require.NoError(t, err)
	return job
}

func awaitStopped(t *testing.T, job *wproto.Job) {
	t.Helper()
	select {
	case <-job.Stopped():
	case <-testkit.Context(t).Done():
		t.Fatal("the job's handler has not ended")
	}
}

func TestAHandlerThatHeedsItsTimeLimitKeepsItsWorker(t *testing.T) {
	t.Parallel()
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		pool, _ := open(t, spawner.Config{Command: command, Timeout: 3 * briefly})
		job := testkit.Submit(t, pool, "sleep", testkit.Forever)
		_ = testkit.Failure(t, job, wproto.TimedOut)
		awaitStopped(t, job)
		assert.Equal(t, job.PID(), testkit.Result[int](t, submit(t, pool, "pid", nil, wproto.WithTimeout(time.Hour))))
	})
}

// CTL-1
func TestTimeSpentWaitingIsNotRunTime(t *testing.T) {
	t.Parallel()
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		const limit = 400 * time.Millisecond
		pool, _ := openOne(t, command)
		testkit.Submit(t, pool, "sleep", (limit + briefly).Milliseconds())
		seen := testkit.Result[map[string]any](t, submit(t, pool, "context", nil, wproto.WithTimeout(limit)))
		assert.Positive(t, seen["timeout"])
		assert.LessOrEqual(t, seen["timeout"], float64(limit.Milliseconds()))
	})
}

func TestAJobThatWaitsTooLongNeverStarts(t *testing.T) {
	t.Parallel()
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		pool, _ := open(t, spawner.Config{Command: command, QueueTimeout: briefly})
		running := testkit.Occupy(t.Context(), t, pool)
		patient := submit(t, pool, "pid", nil, wproto.WithQueueTimeout(time.Hour))
		assert.True(t, testkit.Failure(t, testkit.Submit(t, pool, "exit", 1), wproto.TimedOut).NotStarted)
		assert.Equal(t, wproto.Running, running.Status(), "the limit binds only a job that waits")
		running.Cancel()
		assert.Equal(t, running.PID(), testkit.Result[int](t, patient))
	})
}

func TestATimedOutJobThatIgnoresSIGTERMIsKilledAndReplaced(t *testing.T) {
	t.Parallel()
	pool, log := open(t, spawner.Config{Command: app(), Grace: shortGrace})
	job := submit(t, pool, "stubborn", []any{testkit.NewFIFO(t).Path}, wproto.WithTimeout(3*briefly))
	_ = testkit.Failure(t, job, wproto.TimedOut)
	awaitStopped(t, job)
	log.Await(t, "killed by SIGKILL")
	requireGone(t, job.PID())
	assert.NotEqual(t, job.PID(), testkit.Call[int](t, pool, "pid"))
}

func TestTheCallerHearsOfATimeoutBeforeTheHandlerEnds(t *testing.T) {
	t.Parallel()
	pool, _ := open(t, spawner.Config{Command: testkit.Go(t, 1), Grace: time.Hour})
	job := submit(t, pool, "block", []any{testkit.Forever}, wproto.WithTimeout(3*briefly))
	_ = testkit.Failure(t, job, wproto.TimedOut)
	select {
	case <-job.Stopped():
		t.Error("the handler is reported to have ended")
	default:
	}
	kill(t, job.PID())
	awaitStopped(t, job)
	assert.Equal(t, wproto.TimedOut, job.Status())
}

func TestTheStackOfATimedOutPHPJobIsLogged(t *testing.T) {
	t.Parallel()
	pool, log := open(t, spawner.Config{Command: grower, Grace: 3 * shortGrace})
	_ = testkit.Failure(t, submit(t, pool, "grow", []any{1, 600}, wproto.WithTimeout(3*briefly)), wproto.TimedOut)
	assert.Contains(t, log.Await(t, "timed-out job stopped"), "testdata/supervised.php")
}

func TestNoWaitIsTurnedAwayOnlyByAFullQueue(t *testing.T) {
	t.Parallel()
	pool, _ := open(t, spawner.Config{Command: testkit.StdioOnly(testkit.Go(t, 1)), Queue: 1})
	running := testkit.Occupy(t.Context(), t, pool)
	queued := submit(t, pool, "pid", nil, wproto.NoWait())
	_, err := wproto.Submit(testkit.Context(t), pool, "exit", []int{1}, wproto.NoWait())
	require.ErrorIs(t, err, wproto.ErrQueueFull)
	running.Cancel()
	assert.Equal(t, running.PID(), testkit.Result[int](t, queued))
}

func TestARetriedHandlerSeesItsAttemptAndTraceparent(t *testing.T) {
	t.Parallel()
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		pool, _ := openOne(t, command)
		retry := wproto.Retry(lastTry{pool, 3}, wproto.RetryPolicy{Attempts: 3, Backoff: time.Millisecond})
		seen := testkit.Result[map[string]any](t, submit(t, retry, "context", nil, wproto.WithTraceparent("p")))
		assert.Equal(t, []any{3.0, "p"}, []any{seen["attempt"], seen["traceparent"]})
	})
}

// lastTry makes the worker crash on every attempt before the given one.
type lastTry struct {
	wproto.Runner
	attempt int
}

func (l lastTry) Submit(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	if req.Attempt < l.attempt {
		return wproto.Submit(ctx, l.Runner, "exit", []int{1})
	}
	return l.Runner.Submit(ctx, req)
}

func TestAHandlersPermanentErrorIsNotRetried(t *testing.T) {
	t.Parallel()
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		pool, _ := openOne(t, command)
		retry := wproto.Retry(pool, wproto.RetryPolicy{Attempts: 3, Backoff: time.Millisecond})
		_ = testkit.Failure(t, testkit.Submit(t, retry, "fail", "no", 0, true), wproto.Failed)
		assert.EqualValues(t, 1, pool.Stats().Outcomes[wproto.Failed])
		_ = testkit.Failure(t, testkit.Submit(t, retry, "fail", "no", 0, false), wproto.Failed)
		assert.EqualValues(t, 4, pool.Stats().Outcomes[wproto.Failed])
	})
}

func TestARetryOnAClosedPoolEnds(t *testing.T) {
	t.Parallel()
	pool, _ := openOne(t, testkit.Go(t, 1))
	job := testkit.Submit(t, wproto.Retry(pool, wproto.RetryPolicy{Attempts: 1000, Backoff: briefly, MaxBackoff: briefly}), "fail", "no")
	awaitStats(t, pool, func(s spawner.Stats) bool { return s.Outcomes[wproto.Failed] > 0 })
	require.NoError(t, pool.Close())
	outcome, err := job.Wait(testkit.Context(t))
	require.NoError(t, err)
	assert.Contains(t, []wproto.Status{wproto.Failed, wproto.Cancelled}, outcome.Status(), "a job that has run is not rejected")
}

func TestJobsThatFinishWhileTheirHostIsSuspendedComplete(t *testing.T) {
	t.Parallel()
	if host := asHost(t, `exec "$@"`); host != nil {
		requirePasses(t, host)
		return
	}
	const limit = 500 * time.Millisecond
	pool, _ := open(t, spawner.Config{Command: testkit.PHP(t), Workers: 5, Timeout: limit})
	jobs := []*wproto.Job{launch(t, pool, script("sleep 0.05"))}
	for range 4 {
		jobs = append(jobs, testkit.Submit(t, pool, "block", 50))
	}
	awaitStats(t, pool, func(s spawner.Stats) bool { return s.Running+int(s.Run.Count) == 5 && jobs[0].PID() != 0 })
	require.NoError(t, exec.Command("sh", "-c", `kill -STOP $PPID; sleep 1; kill -CONT $PPID`).Run())
	for _, job := range jobs {
		testkit.Result[any](t, job)
	}
}

func TestWhatAJobSaysAfterItsTimeoutIsKept(t *testing.T) {
	t.Parallel()
	pool, log := open(t, spawner.Config{Command: app(), Timeout: 5 * briefly})
	path := filepath.Join(t.TempDir(), "output")
	captured := submit(t, pool, "lament", nil, wproto.CaptureOutput(), wproto.AppendOutput(path))
	live := submit(t, pool, "lament", nil, wproto.WithOutput(io.Discard, nil), wproto.OnLog(func(wproto.Record) {}))
	_ = testkit.Failure(t, captured, wproto.TimedOut)
	awaitStopped(t, captured)
	requireOutput(t, captured, "first\nlast words\n", "")
	assert.Equal(t, []string{"first", "last words"}, testkit.Lines(t, path))
	_ = testkit.Failure(t, live, wproto.TimedOut)
	log.Await(t, "stdout=last words")
	log.AwaitN(t, "last record", 2)

	command := launch(t, pool, script(`trap 'echo last words; exit 0' TERM; sleep 600 & wait`))
	_ = testkit.Failure(t, command, wproto.TimedOut)
	requireOutput(t, command, "last words\n", "")
}

func TestANegativeTimeLimitHasPassed(t *testing.T) {
	_, err := wproto.NewRequest("pid", nil, wproto.WithTimeout(-time.Second))
	assert.ErrorIs(t, err, wproto.ErrTimeout)
}
