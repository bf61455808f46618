package clusterchaos

import (
	"context"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto/internal/testkit"
)

// A world is the servers and the consumers that faults happen to.
type world struct {
	t         *testing.T
	random    *rand.Rand
	servers   []*testkit.NATSServer
	url       string
	js        jetstream.JetStream
	consumers []*consumer // that live
	dead      []*consumer
	host      *host
}

// A fault is one phase of the run. It happens while jobs flow, and calls submit at its worst moment, which has more
// callers begin. If it harms a consumer, it returns that and the jobs that must crash.
type fault struct {
	name   string
	happen func(w *world, submit func()) (victim *consumer, doomed []int)
}

var faults = []fault{
	{"a consumer stalls", (*world).stallConsumer},
	{"a consumer is killed", (*world).killConsumer},
	{"a server restarts", onServers((*world).restartServer)},
	{"the leader is killed", onServers((*world).killLeader)},
	{"the followers stall", onServers((*world).stallFollowers)},
	{"the quorum is lost", onServers((*world).loseQuorum)},
}

// holdOne returns a consumer, and jobs that it has started and cannot end before release.
func (w *world) holdOne() (*consumer, []int) {
	chosen := w.consumers[w.random.IntN(len(w.consumers))]
	// The others must not finish the phase before it gets a job.
	others := slices.DeleteFunc(slices.Clone(w.consumers), func(c *consumer) bool { return c == chosen })
	for _, c := range others {
		c.block(w.t)
	}
	held := chosen.hold(w.t, w.host.flow)
	for _, c := range others {
		c.release(w.t)
	}
	return chosen, held
}

func (w *world) stallConsumer(submit func()) (*consumer, []int) {
	c, held := w.holdOne()
	c.signal(w.t, syscall.SIGSTOP)
	// The signal takes effect later. Once it has, the workers finish, and their results come too late.
	_, err := syscall.Wait4(c.process.Process.Pid, nil, syscall.WUNTRACED, nil)
	require.NoError(w.t, err)
	c.release(w.t)
	submit()
	for _, n := range held {
		await(w.t, "a stalled job's lease ends", func() bool { return w.host.jobs[n].outcome.Load() != nil })
	}
	c.signal(w.t, syscall.SIGCONT)
	return c, held
}

func (w *world) killConsumer(submit func()) (*consumer, []int) {
	c, held := w.holdOne()
	c.signal(w.t, syscall.SIGKILL)
	submit()
	w.dead = append(w.dead, c)
	w.consumers[slices.Index(w.consumers, c)] = startConsumer(w.t, w.url)
	return c, held
}

// onServers returns a fault that harms no consumer. Some jobs run all through it, so their claims have to survive.
func onServers(happen func(w *world, leader *testkit.NATSServer, followers []*testkit.NATSServer, submit func())) func(*world, func()) (*consumer, []int) {
	return func(w *world, submit func()) (*consumer, []int) {
		c, _ := w.holdOne()
		leader, followers := w.roles([]string{jobsStream, recordsStream}[w.random.IntN(2)])
		happen(w, leader, followers, submit)
		w.roles(jobsStream)
		w.roles(recordsStream)
		c.release(w.t)
		return nil, nil
	}
}

func (w *world) restartServer(_ *testkit.NATSServer, _ []*testkit.NATSServer, submit func()) {
	submit()
	w.servers[w.random.IntN(len(w.servers))].Restart(w.t)
}

func (w *world) killLeader(leader *testkit.NATSServer, _ []*testkit.NATSServer, submit func()) {
	leader.Stop()
	submit()
	w.linger()
	leader.Restart(w.t)
}

func (w *world) stallFollowers(_ *testkit.NATSServer, followers []*testkit.NATSServer, submit func()) {
	for _, s := range followers {
		s.Freeze(w.t)
	}
	submit()
	w.linger()
	for _, s := range followers {
		s.Thaw(w.t)
	}
}

// loseQuorum has a leader take writes that it cannot commit, and that the next leader has never seen.
func (w *world) loseQuorum(leader *testkit.NATSServer, followers []*testkit.NATSServer, submit func()) {
	for _, s := range followers {
		s.Stop()
	}
	submit()
	w.linger()
	leader.Stop()
	for _, s := range followers {
		s.Restart(w.t)
	}
	w.leader(jobsStream)
	leader.Restart(w.t)
}

// linger lets a fault last for longer than a lease, and than a client waits for an answer before it asks again.
func (w *world) linger() {
	time.Sleep(3*time.Second + time.Duration(w.random.Int64N(int64(3*time.Second))))
}

// leader returns a stream's cluster once it has a leader.
func (w *world) leader(stream string) (cluster *jetstream.ClusterInfo) {
	await(w.t, stream+" has a leader", func() bool {
		ctx, cancel := context.WithTimeout(w.t.Context(), time.Second)
		defer cancel()
		s, err := w.js.Stream(ctx, stream)
		if err == nil {
			cluster = s.CachedInfo().Cluster
		}
		return err == nil && cluster.Leader != ""
	})
	return cluster
}

// roles returns the servers of a stream, once all three are in touch.
func (w *world) roles(stream string) (leader *testkit.NATSServer, followers []*testkit.NATSServer) {
	var cluster *jetstream.ClusterInfo
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		cluster = w.leader(stream)
		require.Len(w.t, cluster.Replicas, 2)
		if !slices.ContainsFunc(cluster.Replicas, func(p *jetstream.PeerInfo) bool { return p.Offline || !p.Current }) {
			break
		}
		require.Less(w.t, time.Since(began), patience, "waiting until the replicas of %s are current", stream)
	}
	i := slices.IndexFunc(w.servers, func(s *testkit.NATSServer) bool { return s.Name == cluster.Leader })
	return w.servers[i], slices.Delete(slices.Clone(w.servers), i, i+1)
}
