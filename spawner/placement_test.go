package spawner

import (
	"runtime"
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

func onTwoCPUs(t *testing.T, workers, slots int, test func(t *testing.T, r *rig)) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	simulate(t, Config{Workers: workers}, slots, test)
}

func TestAFewCallersOfQuickJobsKeepOneWorkerAwake(t *testing.T) {
	onTwoCPUs(t, 4, 1, func(t *testing.T, r *rig) {
		r.serve(20, 10*time.Microsecond)
		assert.Equal(t, 1, r.burst(4)())
	})
}

func TestQuickJobsWakeNoMoreWorkersThanTheyNeed(t *testing.T) {
	onTwoCPUs(t, 100, 1, func(t *testing.T, r *rig) {
		r.serve(20, 10*time.Microsecond)
		running := r.burst(500)
		for range 80 {
			pass(10 * time.Microsecond)
			r.workers[slices.IndexFunc(r.workers, func(f *fake) bool { return len(f.running) > 0 })].end(0)()
			require.LessOrEqual(t, running(), 10)
		}
	})
}

func TestSlowJobsAfterQuickOnesSoonHaveEveryWorker(t *testing.T) {
	onTwoCPUs(t, 100, 1, func(t *testing.T, r *rig) {
		r.serve(20, 10*time.Microsecond)
		running := r.burst(100)
		assert.Equal(t, 1, running())
		pass(4 * time.Millisecond)
		assert.Equal(t, 100, running())
	})
}

func TestSlowJobsEachWakeAWorker(t *testing.T) {
	onTwoCPUs(t, 8, 1, func(t *testing.T, r *rig) {
		r.serve(20, 100*time.Microsecond)
		assert.Equal(t, 8, r.burst(8)())
	})
}

func TestAJobThatWaitsForAWorkerToItselfHoldsUpNoOtherAndIsNotStarved(t *testing.T) {
	onTwoCPUs(t, 1, 4, func(t *testing.T, r *rig) {
		_, shared := r.start(t.Context())
		alone, _ := r.start(t.Context(), wproto.CaptureOutput())
		for range 20 {
			require.NotSame(t, shared, r.workerOf(alone))
			_, f := r.start(t.Context())
			require.Same(t, shared, f)
			pass(10 * time.Millisecond)
			shared.end(0)()
		}
		assert.Equal(t, wproto.Running, alone.Status())
	})
}

func TestQuickJobsThatSeemSlowForWantOfACPUGetATrial(t *testing.T) {
	onTwoCPUs(t, 50, 1, func(t *testing.T, r *rig) {
		r.burst(50)
		for i := range 100 { // each takes 5 ms, as they would if they shared the CPUs
			pass(100 * time.Microsecond)
			f := r.workers[i%50]
			if len(f.running) > 0 {
				f.end(0)()
			}
			r.start(t.Context())
			if len(f.running) == 0 {
				return // the job went to a worker that was awake
			}
		}
		t.Error("every job woke a worker")
	})
}
