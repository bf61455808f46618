package spawner_test

import (
	"context"
	"iter"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
)

const withChannels = `"result":{"protocol":1,"capabilities":["items","blobs"]}`

// everyWire is testkit.EachWire in parallel with other tests, on a pool of one.
func everyWire(t *testing.T, test func(t *testing.T, pool *spawner.Pool, log *testkit.Log)) {
	t.Parallel()
	testkit.EachWire(t, func(t *testing.T, command []string) {
		pool, log := openOne(t, command)
		test(t, pool, log)
	})
}

// drain returns a stream's items, and the error that ended it.
func drain[T any](t *testing.T, r wproto.Runner, method string, params ...any) (items []T, last error) {
	t.Helper()
	for item, err := range wproto.Stream[T](testkit.Context(t), r, method, params) {
		require.NoError(t, last, "the stream went on after an error")
		if last = err; err == nil {
			items = append(items, item)
		}
	}
	return items, last
}

// stallStream starts an endless stream of large items, takes one, and leaves the rest to the caller.
func stallStream(ctx context.Context, t *testing.T, r wproto.Runner) (next func() (string, error, bool), stop func()) {
	t.Helper()
	next, stop = iter.Pull2(wproto.Stream[string](ctx, r, "count", []any{-1, false, 32 << 10}))
	t.Cleanup(stop)
	_, err, _ := next()
	require.NoError(t, err)
	return next, stop
}

// ITEM-7
func TestItemsComeInOrderOrAsAList(t *testing.T) {
	everyWire(t, func(t *testing.T, pool *spawner.Pool, _ *testkit.Log) {
		want := make([]int, 1000)
		for i := range want {
			want[i] = i
		}
		got, err := drain[int](t, pool, "count", len(want))
		require.NoError(t, err)
		assert.Equal(t, want, got)
		assert.Equal(t, want, testkit.Call[[]int](t, pool, "count", len(want)))

		got, err = drain[int](t, pool, "count", 0)
		require.NoError(t, err)
		assert.Empty(t, got)
		assert.Equal(t, "[]", testkit.Call[wproto.Payload](t, pool, "count", 0).String())

		values := []any{nil, false, "", map[string]any{"a": []any{1.5}}}
		mixed, err := drain[any](t, pool, "items", values)
		require.NoError(t, err)
		assert.Equal(t, values, mixed)

		large, err := drain[string](t, pool, "count", 40, false, 64<<10) // more than the first credit
		require.NoError(t, err)
		assert.Len(t, large, 40)
	})
}

func TestAStreamThatFailsGivesItsItemsFirst(t *testing.T) {
	everyWire(t, func(t *testing.T, pool *spawner.Pool, _ *testkit.Log) {
		got, err := drain[int](t, pool, "count", 3, true)
		require.ErrorIs(t, err, wproto.ErrFailed)
		assert.Equal(t, []int{0, 1, 2}, got)
		_ = testkit.Failure(t, testkit.Submit(t, pool, "count", 3, true), wproto.Failed)

		got, err = drain[int](t, pool, "items", []any{7, "nan", 8})
		var e *wproto.Error
		require.ErrorAs(t, err, &e)
		assert.Equal(t, protocol.CodeUnencodable, e.Code)
		assert.Equal(t, []int{7}, got)

		_, err = drain[int](t, pool, "absent")
		assert.ErrorIs(t, err, wproto.ErrMethodNotFound)
	})
}

func TestLeavingTheLoopCancelsTheJobAndKeepsTheWorker(t *testing.T) {
	everyWire(t, func(t *testing.T, pool *spawner.Pool, _ *testkit.Log) {
		pid := testkit.Call[int](t, pool, "pid")
		_, stop := stallStream(testkit.Context(t), t, pool)
		stop()
		require.Eventually(t, func() bool { return pool.Stats().Outcomes[wproto.Cancelled] == 1 }, testkit.Patience, time.Millisecond)
		assert.Equal(t, pid, testkit.Call[int](t, pool, "pid"))
	})
}

// ITEM-7
func TestAStalledStreamHoldsUpNoJobOnAPoolOfOne(t *testing.T) {
	everyWire(t, func(t *testing.T, pool *spawner.Pool, _ *testkit.Log) {
		pid := testkit.Call[int](t, pool, "pid")
		next, stop := stallStream(testkit.Context(t), t, pool)
		assert.NotEqual(t, pid, testkit.Call[int](t, pool, "pid"))
		assert.Len(t, pool.Stats().Workers, 2)
		for range 50 {
			_, err, _ := next()
			require.NoError(t, err)
		}
		stop()
		assert.Equal(t, 2, testkit.Call[int](t, pool, "subtract", 3, 1))
		assert.Zero(t, pool.Stats().Crashed)
	})
}

// ITEM-7
func TestAStalledStreamHoldsUpNoJobOnItsOwnWorker(t *testing.T) {
	t.Parallel()
	pool, _ := openOne(t, testkit.Go(t, 2))
	pid := testkit.Call[int](t, pool, "pid")
	stallStream(testkit.Context(t), t, pool)
	for range 50 {
		require.Equal(t, pid, testkit.Call[int](t, pool, "pid"))
	}
	alone := submitWith(t, pool, wproto.CaptureOutput(), "print", "mine")
	testkit.Call[int](t, pool, "pid")
	testkit.Result[any](t, alone)
	assert.NotEqual(t, pid, alone.PID(), "a job that needs a worker to itself gets another")
}

// ITEM-7
func TestAWorkerRunsOnlySoFarAheadOfItsConsumer(t *testing.T) {
	everyWire(t, func(t *testing.T, pool *spawner.Pool, _ *testkit.Log) {
		pid := testkit.Call[int](t, pool, "pid")
		next, _ := stallStream(testkit.Context(t), t, pool)
		testkit.Call[int](t, pool, "pid") // starts only once the stream is out of credit
		kill(t, pid)
		ahead := 0
		item, err, _ := next()
		for ; err == nil && item != ""; item, err, _ = next() {
			ahead += len(item)
		}
		require.ErrorIs(t, err, wproto.ErrCrashed)
		assert.Positive(t, ahead)
		assert.Less(t, ahead, 2<<20)
	})
}

func TestAStalledStreamEndsWithItsContextOrItsPool(t *testing.T) {
	everyWire(t, func(t *testing.T, pool *spawner.Pool, _ *testkit.Log) {
		end := func(next func() (string, error, bool)) error {
			for {
				if _, err, ok := next(); err != nil || !ok {
					return err
				}
			}
		}
		ctx, cancel := context.WithCancel(testkit.Context(t))
		next, _ := stallStream(ctx, t, pool)
		cancel()
		require.ErrorIs(t, end(next), context.Canceled)

		next, _ = stallStream(testkit.Context(t), t, pool)
		require.NoError(t, pool.Close())
		assert.ErrorIs(t, end(next), wproto.ErrCancelled)
	})
}

func TestAStreamIsRetriedOnlyBeforeItsFirstItem(t *testing.T) {
	everyWire(t, func(t *testing.T, pool *spawner.Pool, _ *testkit.Log) {
		retrying := wproto.Retry(pool, wproto.RetryPolicy{Backoff: time.Microsecond})
		got, err := drain[int](t, retrying, "count", 2, true)
		require.ErrorIs(t, err, wproto.ErrFailed)
		assert.Equal(t, []int{0, 1}, got)
		assert.EqualValues(t, 1, pool.Stats().Outcomes[wproto.Failed])

		_, err = drain[int](t, retrying, "count", 0, true)
		require.ErrorIs(t, err, wproto.ErrFailed)
		assert.EqualValues(t, 1+3, pool.Stats().Outcomes[wproto.Failed])

		large, err := drain[string](t, retrying, "count", 40, false, 64<<10)
		require.NoError(t, err)
		assert.Len(t, large, 40)
	})
}

func TestALoopsBodyCanCallItsOwnPool(t *testing.T) {
	everyWire(t, func(t *testing.T, pool *spawner.Pool, _ *testkit.Log) {
		n := 0
		for item, err := range wproto.Stream[string](testkit.Context(t), pool, "count", []any{40, false, 64 << 10}) {
			require.NoError(t, err)
			require.Equal(t, 64<<10, strings.Count(item, "x"))
			require.Equal(t, strconv.Itoa(n), echo(t, pool, strconv.Itoa(n)))
			n++
		}
		assert.Equal(t, 40, n)
	})
}
