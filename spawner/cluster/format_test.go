package cluster

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
)

// The first release's wproto wrote the messages in testdata/v1/released, with the Go test worker.
func TestWhatTheFirstReleaseStoredOpensWhole(t *testing.T) {
	t.Parallel()
	q := fresh(t)
	stored := func(id, job, record string) *wproto.Job {
		if record != "" {
			plant(t, q, "record", id, fixture(t, "released/"+record))
		}
		if job != "" {
			plant(t, q, "job", id, fixture(t, "released/"+job))
		}
		return attach(t, q, id)
	}
	reversed := []byte{255, 0, '\n', 'a'}

	require.Equal(t, 19, testkit.Result[int](t, stored("sum", "", "finished-sum")))
	require.Equal(t, 19, testkit.Result[int](t, submit(t, q, "sum", "subtract", 42, 23)))
	require.Equal(t, reversed, testkit.Result[[]byte](t, stored("blob", "", "finished-blob")))
	failure := testkit.Failure(t, stored("fail", "", "finished-fail"), wproto.Failed)
	require.Equal(t, &wproto.Error{
		Code: -32000, Message: "no luck", Type: "main.failure", Cause: &wproto.Error{Message: "root cause", Type: "*errors.errorString"},
		Data: failure.Data,
	}, failure)
	require.Equal(t, new(3), testkit.Failure(t, stored("exit", "", "finished-exit"), wproto.Crashed).ExitCode)
	require.True(t, testkit.Failure(t, stored("late", "", "finished-late"), wproto.TimedOut).NotStarted)
	require.True(t, testkit.Failure(t, stored("dropped", "job", "dropped"), wproto.Cancelled).NotStarted)

	queued, back := stored("queued", "job", ""), stored("back", "job", "released")
	blob, late := stored("queued blob", "job-blob", ""), stored("queued late", "job-late", "")
	held := []*wproto.Job{stored("claimed", "job", "claimed"), stored("stopping", "job", "stopping")}
	for _, id := range []string{"queued", "back", "claimed", "stopping"} {
		requireClash(t, q, id, "subtract", 42, 24)
		submit(t, q, id, "subtract", 42, 23)
	}

	work(t, q)
	require.Equal(t, 19, testkit.Result[int](t, queued))
	require.Equal(t, 19, testkit.Result[int](t, back))
	require.Equal(t, reversed, testkit.Result[[]byte](t, blob))
	require.True(t, testkit.Failure(t, late, wproto.TimedOut).NotStarted)
	for _, job := range held {
		require.ErrorContains(t, testkit.Failure(t, job, wproto.Crashed), "silent for 500ms")
	}
	awaitQueued(t, q, 0)
	requireClash(t, q, "queued", "subtract", 42, 24) // its outcome has a digest
}
