package cluster

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/protocol"
)

func TestDigest(t *testing.T) {
	t.Parallel()
	of := func(method string, params any) string {
		if text, ok := params.(string); ok {
			params = json.RawMessage(text)
		}
		payload, err := protocol.Encode(params)
		require.NoError(t, err)
		return digest(method, payload)
	}
	// The first 16 bytes of the SHA-256 of the quoted method, LF, and {"a":[1,"é"],"b":{"x":1,"y":2}}.
	require.Equal(t, "7NDMgJEewITfDN74-vdyzQ", of("m", `{"b":{"y":2,"x":1}, "a":[1,"\u00e9"]}`))
	require.Equal(t, of("m", [][]byte{{1}, {2}}), of("m", [][]byte{{1}, {2}}))
	require.Equal(t, of("m", [][]byte{{1}}), of("m", `["AQ=="]`))

	seen := map[string]bool{of("n", `[1]`): true}
	for _, params := range []any{
		`[1]`, `["1"]`, `[1,2]`, `[2,1]`, `[9007199254740992]`, `[9007199254740993]`, `[0.1]`, `[0.10000000000000000001]`,
		`{"a":1}`, `{"A":1}`, [][]byte{{1}, {2}}, [][]byte{{2}, {1}}, [][]byte{{1, 2}},
	} {
		require.False(t, seen[of("m", params)], "%v", params)
		seen[of("m", params)] = true
	}
}

func requireClash(t *testing.T, r wproto.Runner, id, method string, params ...any) {
	t.Helper()
	_, err := wproto.Submit(t.Context(), r, method, params, wproto.WithID(id))
	require.ErrorIs(t, err, wproto.ErrRejected)
	require.ErrorContains(t, err, strconv.Quote(id)+" belongs to a job with another method or other params")
}

func TestAnIDIsForOneJob(t *testing.T) {
	t.Parallel()
	server, begun := testkit.NATS(t), testkit.NewFIFO(t)
	q, other := open(t, server, Config{}), open(t, server, Config{})
	params := []any{begun.Path, "begun", testkit.Forever}
	var twins []*wproto.Job
	check := func(id string) {
		for _, r := range []wproto.Runner{q, other, wproto.Retry(other, wproto.RetryPolicy{On: []wproto.Status{wproto.Rejected}})} {
			requireClash(t, r, id, "record", begun.Path, "begun", 0)
			requireClash(t, r, id, "echo", params...)
		}
		twins = append(twins, submit(t, other, id, "record", params...))
	}
	dropped, job := submit(t, q, "dropped", "record", params...), submit(t, q, "", "record", params...)
	attach(t, other, "dropped").Cancel()
	_ = testkit.Failure(t, dropped, wproto.Cancelled)
	check("dropped")
	check(job.ID())

	work(t, q)
	begun.Next(t)
	check("dropped")
	check(job.ID())

	job.Cancel()
	_ = testkit.Failure(t, job, wproto.Cancelled)
	check(job.ID())
	for _, twin := range twins {
		_ = testkit.Failure(t, twin, wproto.Cancelled)
	}
	_, err := q.Submit(t.Context(), wproto.Request{Method: "pid", ID: job.ID(), Attempt: 2})
	require.ErrorIs(t, err, wproto.ErrRejected)
}

func TestOfRacingSubmittersOneWins(t *testing.T) {
	t.Parallel()
	server, path := testkit.NATS(t), filepath.Join(t.TempDir(), "runs")
	queues := []*Queue{open(t, server, Config{}), open(t, server, Config{})}
	work(t, open(t, server, Config{}))
	var won []string
	for round := range 50 {
		jobs, errs := make([]*wproto.Job, 4), make([]error, 4)
		var racers sync.WaitGroup
		for i := range jobs {
			racers.Go(func() {
				jobs[i], errs[i] = wproto.Submit(t.Context(), queues[i%2], "record", []any{path, fmt.Sprint(round, i)}, wproto.WithID(strconv.Itoa(round)))
			})
		}
		racers.Wait()
		for i, job := range jobs {
			if job == nil {
				require.ErrorContains(t, errs[i], "other params")
				continue
			}
			require.Equal(t, fmt.Sprint(round, i), testkit.Result[string](t, job))
			won = append(won, fmt.Sprint(round, i))
		}
		require.Len(t, won, round+1)
	}
	require.Equal(t, won, testkit.Lines(t, path))
}

// The first job comes and goes between the second's look at the record and its write.
func TestAJobThatWasOvertakenIsWithdrawn(t *testing.T) {
	t.Parallel()
	server := testkit.NATS(t)
	first, q := open(t, server, Config{}), open(t, server, Config{})
	drain := work(t, first)
	require.Equal(t, 2, testkit.Result[int](t, submit(t, first, "id", "subtract", 3, 1)))
	awaitQueued(t, first, 0)
	require.NoError(t, drain())
	stale := &staleStream{Stream: q.records}
	q.records = stale

	stale.answers.Store(1)
	requireClash(t, q, "id", "subtract", 4, 1)
	awaitQueued(t, q, 0)

	stale.answers.Store(2)
	unnoticed := submit(t, q, "id", "subtract", 4, 1)
	work(t, first)
	require.ErrorContains(t, testkit.Failure(t, unnoticed, wproto.Rejected), "other params")
}
