package spawner_test

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner"
)

func submitWith(t *testing.T, r wproto.Runner, opt wproto.Option, method string, params ...any) *wproto.Job {
	t.Helper()
	job, err := wproto.Submit(testkit.Context(t), r, method, params, opt)
	require.NoError(t, err)
	return job
}

func TestProgressRisesToItsLastReport(t *testing.T) {
	everyWire(t, func(t *testing.T, pool *spawner.Pool, _ *testkit.Log) {
		var seen []wproto.Progress
		watch := wproto.OnProgress(func(p wproto.Progress) { seen = append(seen, p) })
		check := func() {
			require.NotEmpty(t, seen)
			assert.Equal(t, wproto.Progress{Done: 500, Total: 500, Message: "step 500"}, seen[len(seen)-1])
			for i := 1; i < len(seen); i++ {
				require.Less(t, seen[i-1].Done, seen[i].Done)
			}
			seen = nil
		}
		_, err := wproto.Call[any](testkit.Context(t), pool, "progress", []int{500}, watch)
		require.NoError(t, err)
		check()
		testkit.Result[any](t, submitWith(t, pool, watch, "progress", 500))
		check()
		assert.Nil(t, testkit.Call[any](t, pool, "progress", 500), "nobody need listen")
	})
}

func TestLogRecordsReachTheLoggerOrTheJobsCallback(t *testing.T) {
	everyWire(t, func(t *testing.T, pool *spawner.Pool, log *testkit.Log) {
		fields := map[string]any{"file": "a.jpg", "width": 640}
		for _, level := range []string{"debug", "info", "warn", "error"} {
			job := testkit.Submit(t, pool, "log", level, "said at "+level, fields)
			record := strings.Fields(log.Await(t, "["+level+"] said at "+level))
			assert.Subset(t, record, []string{"file=a.jpg", "width=640", "job=" + job.ID(), "method=log"})
		}

		var records []wproto.Record
		keep := wproto.OnLog(func(r wproto.Record) { records = append(records, r) })
		testkit.Result[any](t, submitWith(t, pool, keep, "log", "warn", "in private", fields, 3))
		require.Len(t, records, 3)
		assert.Equal(t, []string{"warn", "in private"}, []string{records[0].Level, records[0].Message})
		assert.JSONEq(t, `{"file":"a.jpg","width":640}`, records[0].Fields.String())
		require.NoError(t, pool.Close())
		assert.Empty(t, log.Find("in private"))
	})
}

func TestTheHostsLogFieldsSurviveAWorkers(t *testing.T) {
	var out bytes.Buffer
	pool, _ := open(t, spawner.Config{
		Name: "main", Command: testkit.PHP(t), Logger: hclog.New(&hclog.LoggerOptions{Output: &out, JSONFormat: true}),
	})
	forged := map[string]any{"pid": "x", "job": "x", "method": "x", "pool": "x", "job_name": "x", "@level": "x", "name": "own"}
	job := submitWith(t, pool, wproto.WithLabels("invoice", "42"), "log", "warn", "said", forged)
	testkit.Result[any](t, job)
	require.NoError(t, pool.Close())
	var record map[string]any
	require.NoError(t, json.Unmarshal(out.Bytes(), &record))
	assert.Subset(t, record, map[string]any{
		"pid": float64(job.PID()), "job": job.ID(), "method": "log", "pool": "main", "job_name": "invoice", "job_tag": "42",
		"@level": "warn", "name": "own", "worker.pid": "x", "worker.@level": "x",
	})
}

// NOTE-4
func TestAStuckCallbackHoldsUpOnlyItsOwnJob(t *testing.T) {
	everyWire(t, func(t *testing.T, pool *spawner.Pool, _ *testkit.Log) {
		gate := make(chan struct{})
		release := sync.OnceFunc(func() { close(gate) })
		defer release()
		var last wproto.Progress
		job := submitWith(t, pool, wproto.OnProgress(func(p wproto.Progress) { <-gate; last = p }), "progress", 1000)
		assert.Equal(t, 2, testkit.Call[int](t, pool, "subtract", 3, 1))
		_, done := job.Outcome()
		assert.False(t, done, "a job is done only after its last callback")
		release()
		testkit.Result[any](t, job)
		assert.EqualValues(t, 1000, last.Done)
	})
}

// NOTE-4
func TestRecordsBehindAStuckCallbackAreDroppedAndCounted(t *testing.T) {
	t.Parallel()
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		const sent = 300
		pool, _ := openOne(t, command)
		gate := make(chan struct{})
		release := sync.OnceFunc(func() { close(gate) })
		defer release()
		kept, dropped := 0, 0
		job := submitWith(t, pool, wproto.OnLog(func(r wproto.Record) {
			if <-gate; strings.HasPrefix(r.Message, "xxx") {
				kept++
				return
			}
			n, _ := strconv.Atoi(regexp.MustCompile(`\d+`).FindString(r.Message + r.Fields.String()))
			dropped += n
		}), "log", "info", strings.Repeat("x", 32<<10), map[string]any{}, sent)
		testkit.Call[int](t, pool, "pid")
		release()
		testkit.Result[any](t, job)
		assert.Positive(t, dropped)
		assert.Equal(t, sent, kept+dropped)
	})
}

func TestACallbackCanCallItsOwnPool(t *testing.T) {
	everyWire(t, func(t *testing.T, pool *spawner.Pool, _ *testkit.Log) {
		ctx, answers := testkit.Context(t), 0
		ask := func() {
			if n, err := wproto.Call[int](ctx, pool, "subtract", []int{3, 1}); assert.NoError(t, err) && n == 2 {
				answers++
			}
			pool.Stats()
		}
		_, err := wproto.Call[any](ctx, pool, "progress", []int{1}, wproto.OnProgress(func(wproto.Progress) { ask() }))
		require.NoError(t, err)
		testkit.Result[any](t, submitWith(t, pool, wproto.OnLog(func(wproto.Record) { ask() }), "log", "info", "hello", map[string]any{}, 3))
		assert.Equal(t, 4, answers)
	})
}

func TestCallbacksFollowAJobThroughItsRetries(t *testing.T) {
	t.Parallel()
	pool, _ := openOne(t, testkit.PHP(t))
	retrying := wproto.Retry(pool, wproto.RetryPolicy{Backoff: time.Microsecond})
	var last wproto.Progress
	testkit.Result[any](t, submitWith(t, retrying, wproto.OnProgress(func(p wproto.Progress) { last = p }), "progress", 3))
	assert.EqualValues(t, 3, last.Done)
	job := submitWith(t, retrying, wproto.CaptureOutput(), "print", "out", "err")
	testkit.Result[any](t, job)
	requireOutput(t, job, "out", "err")
}
