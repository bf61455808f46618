package clusterchaos

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner/cluster"
)

const (
	callers = 128
	phases  = 4
)

func TestEveryJobHasOneOutcomeAndNoneStartsTwice(t *testing.T) {
	server := testkit.NATS(t)
	h := &host{queue: openQueue(t, server.URL), outcomes: make([]atomic.Pointer[wproto.Outcome], *jobs)}
	killed, stalled, steady := startConsumer(t, server.URL), startConsumer(t, server.URL), startConsumer(t, server.URL)
	began := time.Now()

	var atKill, atStall, atRestart []int
	h.during(t, 0, func() {
		atStall = stalled.hold(t)
		stalled.signal(t, syscall.SIGSTOP)
		// The signal takes effect later. Once it has, the workers finish, and their results come too late.
		_, err := syscall.Wait4(stalled.process.Process.Pid, nil, syscall.WUNTRACED, nil)
		require.NoError(t, err)
		stalled.release(t)
		for _, n := range atStall {
			await(t, "a stalled job's lease ends", func() bool { return h.outcomes[n].Load() != nil })
		}
		stalled.signal(t, syscall.SIGCONT)
	})
	h.during(t, 1, func() {
		atRestart = steady.hold(t)
		server.Restart(t)
		steady.release(t)
	})
	h.during(t, 2, func() {
		// The restart may have lost its pull. The others must not finish the phase before it makes another.
		stalled.block(t)
		steady.block(t)
		atKill = killed.hold(t)
		stalled.release(t)
		steady.release(t)
		killed.signal(t, syscall.SIGKILL)
	})
	h.during(t, 3, func() {})
	elapsed := time.Since(began)
	stalled.drain(t)
	steady.drain(t)

	starts := make([]int, *jobs)
	for _, c := range []*consumer{killed, stalled, steady} {
		for _, n := range c.recorded(t, startsFile) {
			starts[n]++
			require.Equal(t, 1, starts[n], "starts of job %d", n)
		}
	}
	for _, c := range []*consumer{stalled, steady} {
		numbers := c.recorded(t, startsFile)
		assert.GreaterOrEqual(t, numbers[len(numbers)-1], *jobs*(phases-1)/phases, "a consumer that lives takes jobs to the end")
	}

	crashed, unstarted := 0, 0
	for n := range *jobs {
		outcome := h.outcomes[n].Load()
		if outcome.Status() == wproto.Crashed {
			crashed++
			unstarted += 1 - starts[n]
			continue
		}
		require.NoError(t, outcome.Err(), "job %d", n)
		require.Equal(t, 1, starts[n], "starts of completed job %d", n)
		var result int
		require.NoError(t, outcome.Result.Decode(&result))
		require.Equal(t, n*n, result, "result of job %d", n)
	}
	for _, n := range append(atKill, atStall...) {
		assert.Equal(t, wproto.Crashed, h.outcomes[n].Load().Status(), "job %d, whose consumer was killed or stalled", n)
	}
	assert.LessOrEqual(t, crashed, 2*callers, "only jobs in flight at a disturbance crash")

	// Another host, later, is told the same.
	later := openQueue(t, server.URL)
	require.NoError(t, each(t.Context(), 0, *jobs, func(ctx context.Context, n int) error {
		job, err := later.Attach(ctx, id(n))
		if err != nil {
			return err
		}
		again, err := job.Wait(ctx)
		if first := h.outcomes[n].Load(); err == nil && !assert.ObjectsAreEqual(*first, again) {
			return fmt.Errorf("the outcome was %+v, and is now %+v", *first, again)
		}
		return err
	}))

	survived := 0
	for _, n := range atRestart {
		if h.outcomes[n].Load().Err() == nil {
			survived++
		}
	}
	t.Logf("%d jobs in %v: %d crashed, %d of them before starting; %d submitted again after an error",
		*jobs, elapsed.Round(time.Millisecond), crashed, unstarted, h.resubmitted.Load())
	t.Logf("held in mid-run: %d at the stall, %d at the kill, %d at the restart, of which %d completed",
		len(atStall), len(atKill), len(atRestart), survived)
}

func openQueue(t *testing.T, url string) *cluster.Queue {
	queue, nc, err := open(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, queue.Close())
		nc.Close()
	})
	return queue
}

// A host submits the jobs and keeps their outcomes.
type host struct {
	queue              *cluster.Queue
	outcomes           []atomic.Pointer[wproto.Outcome]
	ended, resubmitted atomic.Int64
}

// during runs one phase's share of the jobs to their outcomes, and calls disturb once they are flowing.
func (h *host) during(t *testing.T, phase int, disturb func()) {
	from, to := *jobs*phase/phases, *jobs*(phase+1)/phases
	done := make(chan error, 1)
	go func() { done <- each(t.Context(), from, to, h.run) }()
	await(t, "jobs flow", func() bool { return len(done) > 0 || int(h.ended.Load()) >= from+min((to-from)/10, 1000) })
	disturb()
	require.NoError(t, <-done, "phase %d", phase)
}

// run takes a job to its outcome. When Submit fails, the job may or may not be stored, so it submits the same id again.
func (h *host) run(ctx context.Context, n int) error {
	for {
		job, err := wproto.Submit(context.WithoutCancel(ctx), h.queue, "square", params{n}, wproto.WithID(id(n)))
		if err == nil {
			outcome, err := job.Wait(ctx)
			h.outcomes[n].Store(&outcome)
			h.ended.Add(1)
			return err
		}
		h.resubmitted.Add(1)
		select {
		case <-ctx.Done():
			return err
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func id(n int) string { return "job-" + strconv.Itoa(n) }

// each calls f for a range of job numbers, many at once. The context of a call ends if it takes too long.
func each(ctx context.Context, from, to int, f func(context.Context, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(callers)
	for n := from; n < to && ctx.Err() == nil; n++ {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, testkit.Patience)
			defer cancel()
			if err := f(ctx, n); err != nil {
				return fmt.Errorf("job %d: %w", n, err)
			}
			return nil
		})
	}
	return group.Wait()
}
