package spawner

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
)

// serve runs n jobs that each take that long, one after another.
func (r *rig) serve(n int, each time.Duration) {
	for range n {
		_, f := r.start(r.t.Context())
		pass(each)
		f.end(0)()
	}
}

// burst submits n jobs that never end, and returns a count of those that are running.
func (r *rig) burst(n int) (running func() int) {
	var jobs []*wproto.Job
	for range n {
		job, _ := r.start(r.t.Context())
		jobs = append(jobs, job)
	}
	return func() int {
		return len(slices.DeleteFunc(slices.Clone(jobs), func(j *wproto.Job) bool { return j.Status() != wproto.Running }))
	}
}

func onTwoCPUs(t *testing.T, workers int, test func(t *testing.T, r *rig)) {
	simulate(t, Config{Workers: workers}, 1, func(t *testing.T, r *rig) {
		r.s.lock()
		r.s.cpus = 2
		r.s.unlock()
		test(t, r)
	})
}

func TestQuickJobsKeepToOneWorkerForEachCPU(t *testing.T) {
	onTwoCPUs(t, 100, func(t *testing.T, r *rig) {
		r.serve(2*soonest, 10*time.Microsecond)
		running := r.burst(500)
		for range 200 { // 4 ms
			pass(20 * time.Microsecond)
			r.workers[slices.IndexFunc(r.workers, func(f *fake) bool { return len(f.running) > 0 })].end(0)()
			require.Equal(t, 2, running())
		}
	})
}

func TestSlowJobsAfterQuickOnesSoonHaveEveryWorker(t *testing.T) {
	onTwoCPUs(t, 100, func(t *testing.T, r *rig) {
		r.serve(2*soonest, 10*time.Microsecond)
		running := r.burst(100)
		assert.Equal(t, 2, running())
		pass(4 * tick)
		assert.Equal(t, 100, running())

		lastEvent := func() time.Time {
			r.s.mu.Lock()
			defer r.s.mu.Unlock()
			return r.s.now
		}
		before := lastEvent()
		pass(time.Second)
		assert.Equal(t, before, lastEvent(), "the ticks have ended")
	})
}

func TestSlowJobsNeverNarrowAPool(t *testing.T) {
	onTwoCPUs(t, 8, func(t *testing.T, r *rig) {
		r.serve(4*soonest, time.Millisecond)
		assert.Equal(t, 8, r.burst(8)())
	})
}
