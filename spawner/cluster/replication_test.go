package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
)

// roles returns the server that leads a stream, and the others.
func roles(t *testing.T, q *Queue, s jetstream.Stream, servers []*testkit.NATSServer) (leader *testkit.NATSServer, followers []*testkit.NATSServer) {
	var i int
	eventually(t, func() bool {
		info, err := q.info(s)
		i = slices.IndexFunc(servers, func(s *testkit.NATSServer) bool { return err == nil && s.Name == info.Cluster.Leader })
		return i >= 0
	})
	return servers[i], slices.Delete(slices.Clone(servers), i, i+1)
}

// stall freezes servers until the returned function is called.
func stall(t *testing.T, servers []*testkit.NATSServer) (resume func()) {
	for _, s := range servers {
		s.Freeze(t)
	}
	return func() {
		for _, s := range servers {
			s.Thaw(t)
		}
	}
}

func TestANewQueueHasAsManyReplicasAsIsSafe(t *testing.T) {
	t.Parallel()
	for servers, want := range map[int]int{2: 1, 3: 3} {
		log := testkit.NewLog(hclog.Warn)
		cluster := testkit.NATSCluster(t, servers)
		q := open(t, cluster[0], Config{Logger: log})
		require.Equal(t, want, q.jobs.CachedInfo().Config.Replicas)
		require.Equal(t, want, q.records.CachedInfo().Config.Replicas)
		require.Equal(t, want == 1, len(log.Find("gets one replica")) > 0)
		require.False(t, q.records.CachedInfo().Config.AllowDirect)

		single, err := Open(t.Context(), q.nc, Config{Queue: "single", Replicas: 1})
		require.NoError(t, err)
		require.NoError(t, single.Close())
		single, err = Open(t.Context(), q.nc, Config{Queue: "single"})
		require.NoError(t, err)
		require.NoError(t, single.Close())
		require.Equal(t, 1, single.records.CachedInfo().Config.Replicas, "a queue that exists stays as it is")
	}
}

func TestSubmitWaitsForTheCommit(t *testing.T) {
	t.Parallel()
	servers, log := testkit.NATSCluster(t, 3), testkit.NewLog(hclog.Debug)
	first := open(t, servers[0], Config{})
	leader, followers := roles(t, first, first.jobs, servers)
	q := open(t, leader, Config{Logger: log})

	resume := stall(t, followers)
	submitted := make(chan error, 1)
	go func() {
		_, err := wproto.Submit(context.Background(), q, "pid", nil)
		submitted <- err
	}()
	log.AwaitN(t, fmt.Sprint("err_code=", codeInFlight), 2)
	require.Empty(t, submitted)
	resume()
	require.NoError(t, <-submitted)
	awaitQueued(t, q, 1)
}

func TestAStallCrashesNoJob(t *testing.T) {
	t.Parallel()
	servers, log := testkit.NATSCluster(t, 3), testkit.NewLog(hclog.Debug)
	first := open(t, servers[0], Config{})
	leader, followers := roles(t, first, first.records, servers)
	q := open(t, leader, Config{Logger: log, Lease: time.Second})
	c := &consumer{Queue: q, pulling: t.Context(), storing: t.Context()}
	arrival := func(id, holder string) *delivery {
		return &delivery{consumer: c, msg: &nats.Msg{}, key: keyOf(id, 1), holder: holder, asked: time.Now()}
	}
	holder, rival, fresh := arrival("held", "holder"), arrival("held", "rival"), arrival("fresh", "fresh")
	require.NoError(t, holder.claim())
	require.NoError(t, rival.claim())

	resume := stall(t, followers)
	done := make(chan error, 2)
	go func() { done <- rival.outwait() }()
	go func() { done <- fresh.claim() }()
	log.AwaitN(t, fmt.Sprint("err_code=", codeInFlight), 20) // by when the rival has waited for longer than it would
	resume()
	require.NoError(t, holder.renew())
	require.NoError(t, <-done)
	require.NoError(t, <-done)
	require.True(t, holder.mine(), "time without a quorum is not silence")
	require.True(t, fresh.mine(), "a claim that was slow to commit is its writer's")
}

// A leader that has been replaced answers from its old state, and can be quicker than the new one. This stands in for it.
type staleStream struct {
	jetstream.Stream
	message *jetstream.RawStreamMsg
	answers atomic.Int64 // that it has yet to give
}

func (s *staleStream) GetLastMsgForSubject(ctx context.Context, subject string) (*jetstream.RawStreamMsg, error) {
	switch {
	case s.answers.Add(-1) < 0:
		return s.Stream.GetLastMsgForSubject(ctx, subject)
	case s.message == nil:
		return nil, jetstream.ErrMsgNotFound
	}
	return s.message, nil
}

func TestAStaleReadIsNotBelieved(t *testing.T) {
	t.Parallel()
	q := open(t, testkit.NATSCluster(t, 3)[0], Config{})
	stale := &staleStream{Stream: q.records}
	q.records = stale
	swap := func(revision uint64, holder string) record {
		h := head{State: claimed, Holder: holder}
		r, err := q.swap(t.Context(), keyOf("id", 1), revision, h, h.encode(nil))
		require.NoError(t, err)
		return r
	}
	first := swap(0, "first")
	second := swap(first.revision, "second")
	third := swap(second.revision, "third")
	for _, old := range []record{{}, first, second} {
		stale.message = nil
		if old.revision != 0 {
			stale.message = &jetstream.RawStreamMsg{Sequence: old.revision, Data: old.data}
		}
		stale.answers.Store(2)
		require.Equal(t, third.revision, swap(second.revision, "late").revision)
	}

	stale.message = nil
	stale.answers.Store(2)
	require.Equal(t, third.revision, swap(0, "late").revision)
	stale.answers.Store(2)
	require.Equal(t, wproto.Running, attach(t, q, "id").Status())

	require.NoError(t, q.records.Purge(t.Context()))
	require.Zero(t, swap(third.revision, "late").revision, "a loss is believed")
	_, err := q.Attach(t.Context(), "id")
	require.ErrorIs(t, err, ErrUnknownJob)
}

func TestAnInterruptedSubmitLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	q, path := open(t, testkit.NATS(t), Config{Retention: time.Second}), filepath.Join(t.TempDir(), "runs")
	interrupt := func(id string, params ...any) *wproto.Job {
		req, err := wproto.NewRequest("record", params)
		require.NoError(t, err)
		w, err := q.await(t.Context(), id, 1, head{Digest: digest(req.Method, req.Params)})
		require.NoError(t, err)
		w.Cancel()
		return w.Job()
	}
	other := submit(t, q, "taken", "record", path, "other")
	require.ErrorContains(t, testkit.Failure(t, interrupt("taken", path, "mine"), wproto.Rejected), "other params")
	_ = testkit.Failure(t, interrupt("never stored", path, "mine"), wproto.Cancelled)

	work(t, q)
	require.Equal(t, json.RawMessage(`"other"`), testkit.Result[json.RawMessage](t, other))
	eventually(t, func() bool { info, err := q.info(q.records); return err == nil && info.State.Msgs == 0 })
	require.Equal(t, []string{"other"}, testkit.Lines(t, path))
}
