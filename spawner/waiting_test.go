package spawner

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
)

// creditless is a fake whose jobs have all run out of credit.
type creditless struct{ *fake }

func (creditless) stalled(uint64) bool { return true }

// stall tells the scheduler that a running job waits for its reader.
func (r *rig) stall(job *wproto.Job) {
	f := r.workerOf(job)
	require.NotNil(r.t, f)
	var owner *member
	r.s.lock()
	for _, m := range r.s.members {
		if m.pid == job.PID() {
			owner, m.exec = m, creditless{f}
		}
	}
	wireID := owner.sent[0].wireID
	r.s.unlock()
	r.s.stalled(owner, wireID)
}

func TestAnExtraWorkerGoesAwayOnceItIsIdle(t *testing.T) {
	simulate(t, Config{}, 1, func(t *testing.T, r *rig) {
		stream, first := r.start(t.Context())
		other, _ := r.start(t.Context())
		r.stall(stream)
		pass(second)
		extra := r.workerOf(other)
		require.NotNil(t, extra)
		require.NotSame(t, first, extra)
		extra.end(0)()
		first.end(0)()

		pass(extraIdle - 1)
		assert.Empty(t, append(first.told(), extra.told()...))
		pass(100 * extraIdle)
		assert.Len(t, r.Stats().Workers, 1)
		r.settled(func() { assert.Len(t, r.launches, 2) })
	})
}

func TestMaxWaitingBoundsTheExtraWorkers(t *testing.T) {
	simulate(t, Config{MaxWaiting: 2}, 1, func(t *testing.T, r *rig) {
		for range 3 {
			stream, _ := r.start(t.Context())
			pass(second)
			r.stall(stream)
		}
		other, _ := r.start(t.Context())
		pass(second)
		assert.Equal(t, wproto.Pending, other.Status())
		assert.Len(t, r.Stats().Workers, 3)
	})
}
