package clusterchaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner/cluster"
)

const callers = 128

func TestEveryJobHasOneOutcomeAndNoneStartsTwice(t *testing.T) {
	require.GreaterOrEqual(t, *jobs, 300*len(faults), "-jobs must leave some for every consumer in every fault")
	w := newWorld(t)
	h := w.host
	began := time.Now()

	shared := *jobs - callers // the rest come after the faults
	order := slices.Clone(faults)
	w.random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	for phase, f := range order {
		from, to := shared*phase/len(order), shared*(phase+1)/len(order)
		var victim *consumer
		var doomed []int
		phaseBegan := time.Now()
		h.during(t, from, to, func(submit func()) { victim, doomed = f.happen(w, submit) })
		crashed := w.checkCrashes(from, to, victim, doomed)
		t.Logf("%s: %d jobs in %v, %d crashed", f.name, to-from, time.Since(phaseBegan).Round(time.Millisecond), crashed)
	}
	elapsed := time.Since(began)

	w.checkEveryConsumerTakesJobs()
	t.Logf("every consumer has taken jobs again after %v", time.Since(began).Round(time.Millisecond))
	await(t, "the queue is empty", func() bool {
		s, err := w.js.Stream(t.Context(), jobsStream)
		return err == nil && s.CachedInfo().State.Msgs == 0
	})
	t.Logf("the queue is empty after %v", time.Since(began).Round(time.Millisecond))
	for _, c := range w.consumers {
		c.drain(t)
	}
	t.Logf("the consumers have drained after %v", time.Since(began).Round(time.Millisecond))
	w.checkStartsAndResults()
	w.checkALaterHostIsToldTheSame()
	t.Logf("seed %d: %d jobs in %v; Submit failed %d times", *seed, *jobs, elapsed.Round(time.Millisecond), h.failures.Load())
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(*seed, 0)), servers: testkit.NATSCluster(t, 3)}
	var urls []string
	for _, s := range w.servers {
		urls = append(urls, s.URL)
	}
	w.url = strings.Join(urls, ",")
	// Named, since a cluster that is still forming cannot hold three.
	var nc *nats.Conn
	await(t, "the cluster forms", func() bool {
		queue, conn, err := open(t.Context(), w.url, 3)
		if err != nil {
			conn.Close()
			return false
		}
		nc = conn
		return assert.NoError(t, queue.Close())
	})
	t.Cleanup(nc.Close)
	var err error
	w.js, err = jetstream.New(nc)
	require.NoError(t, err)
	w.host = &host{queue: openQueue(t, w.url), jobs: make([]job, *jobs)}
	for range 3 {
		w.consumers = append(w.consumers, startConsumer(t, w.url))
	}
	return w
}

func openQueue(t *testing.T, url string) *cluster.Queue {
	queue, nc, err := open(t.Context(), url, 0)
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, queue.Close())
		nc.Close()
	})
	return queue
}

// checkCrashes checks that of a phase's jobs only the victim's have crashed, and returns how many.
func (w *world) checkCrashes(from, to int, victim *consumer, doomed []int) (crashed int) {
	elsewhere := map[int]bool{}
	for _, c := range w.consumers {
		for _, n := range c.recorded(w.t, startsFile) {
			elsewhere[n] = elsewhere[n] || c != victim
		}
	}
	for n := from; n < to; n++ {
		if outcome := w.host.jobs[n].outcome.Load(); outcome != nil && outcome.Status() == wproto.Crashed {
			crashed++
			require.NotNil(w.t, victim, "job %d has crashed, and no consumer did: %v", n, outcome.Error)
			require.False(w.t, elsewhere[n], "job %d has crashed, and its consumer did not: %v", n, outcome.Error)
			require.ErrorContains(w.t, outcome.Error, "its machine was silent", "job %d", n)
		}
	}
	// A consumer claims one job for each worker, and the next while it stores an outcome.
	require.LessOrEqual(w.t, crashed, callers, "only the jobs that the victim held crash")
	for _, n := range doomed {
		require.Equal(w.t, wproto.Crashed, w.host.jobs[n].outcome.Load().Status(), "job %d, whose consumer was killed or stalled", n)
	}
	return crashed
}

// checkEveryConsumerTakesJobs has each consumer that lives hold a job of a last batch.
func (w *world) checkEveryConsumerTakesJobs() {
	var last errgroup.Group
	before := make([]int, len(w.consumers))
	for i, c := range w.consumers {
		before[i] = len(c.recorded(w.t, heldFile))
		c.block(w.t)
	}
	last.Go(func() error { return each(w.t.Context(), *jobs-callers, *jobs, w.host.run) })
	for i, c := range w.consumers {
		await(w.t, "a consumer takes a job after the faults", func() bool { return len(c.recorded(w.t, heldFile)) > before[i] })
	}
	for _, c := range w.consumers {
		c.release(w.t)
	}
	require.NoError(w.t, last.Wait())
	w.checkCrashes(*jobs-callers, *jobs, nil, nil)
}

func (w *world) checkStartsAndResults() {
	t, starts := w.t, make([]int, *jobs)
	for _, c := range slices.Concat(w.consumers, w.dead) {
		for _, n := range c.recorded(t, startsFile) {
			starts[n]++
			require.Equal(t, 1, starts[n], "starts of job %d", n)
		}
	}
	for n := range *jobs {
		outcome := w.host.jobs[n].outcome.Load()
		if outcome == nil || outcome.Status() == wproto.Crashed {
			continue
		}
		require.NoError(t, outcome.Err(), "job %d", n)
		require.Equal(t, 1, starts[n], "starts of completed job %d", n)
		var result int
		require.NoError(t, outcome.Result.Decode(&result))
		require.Equal(t, n*n, result, "result of job %d", n)
	}
}

func (w *world) checkALaterHostIsToldTheSame() {
	later := openQueue(w.t, w.url)
	require.NoError(w.t, each(w.t.Context(), 0, *jobs, func(ctx context.Context, n int) error {
		first := w.host.jobs[n].outcome.Load()
		if first == nil {
			return nil
		}
		job, err := later.Attach(ctx, w.host.jobs[n].id)
		if err != nil {
			return err
		}
		again, err := job.Wait(ctx)
		if err == nil && !assert.ObjectsAreEqual(*first, again) {
			return fmt.Errorf("the outcome was %+v, and is now %+v", *first, again)
		}
		return err
	}))
}

// A host submits the jobs and keeps their outcomes.
type host struct {
	queue           *cluster.Queue
	jobs            []job
	ended, failures atomic.Int64
	flow            func() // lets the phase's jobs flow on
}

type job struct {
	id      string
	outcome atomic.Pointer[wproto.Outcome] // stays nil only if Submit did not accept the job
}

// during runs a range of jobs to their outcomes, in three waves. The second waits for flow, so that a fault finds jobs
// however late it comes. The third waits for the fault's submit.
func (h *host) during(t *testing.T, from, to int, happen func(submit func())) {
	var waves errgroup.Group
	wave := func(from, to int) func() {
		return sync.OnceFunc(func() { waves.Go(func() error { return each(t.Context(), from, to, h.run) }) })
	}
	second, third := from+min((to-from)/10, 1000), to-(to-from)/3
	h.flow = wave(second, third)
	wave(from, second)()
	require.NoError(t, waves.Wait())
	happen(wave(third, to))
	require.NoError(t, waves.Wait())
	require.EqualValues(t, to, h.ended.Load())
}

// run takes a job to its outcome. When Submit fails, the job may or may not be stored. Every other job has an id, and
// is then submitted again.
func (h *host) run(ctx context.Context, n int) error {
	defer h.ended.Add(1)
	var id string
	if n%2 == 0 {
		id = "job-" + strconv.Itoa(n)
	}
	for {
		job, err := wproto.Submit(context.WithoutCancel(ctx), h.queue, "square", params{n}, wproto.WithID(id))
		if err == nil {
			outcome, err := job.Wait(ctx)
			h.jobs[n].id = job.ID()
			h.jobs[n].outcome.Store(&outcome)
			return err
		}
		h.failures.Add(1)
		switch {
		case ctx.Err() != nil, !strings.Contains(err.Error(), "cannot tell whether"):
			return err
		case id == "":
			return nil
		}
	}
}

// each calls f for a range of job numbers, many at once. The context of a call ends if it takes too long.
func each(ctx context.Context, from, to int, f func(context.Context, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(callers)
	for n := from; n < to && ctx.Err() == nil; n++ {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			err := f(ctx, n)
			if err != nil {
				return fmt.Errorf("job %d: %w", n, err)
			}
			return nil
		})
	}
	return group.Wait()
}
