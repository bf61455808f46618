package spawner

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
)

// stall tells the pool that a running job waits for its reader.
func (r *rig) stall(job *wproto.Job) {
	f := r.workerOf(job)
	require.NotNil(r.t, f)
	f.worker.stallChanged(f.running[0])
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

func TestAParentThatFailsOfTheDeadlineThatItPassedDownHasTimedOut(t *testing.T) {
	for _, own := range []time.Duration{second, 0} {
		simulate(t, Config{Timeout: own}, 1, func(t *testing.T, r *rig) {
			ctx, cancel := context.WithTimeout(t.Context(), second+own)
			defer cancel()
			parent, f := r.start(unnoticed{ctx})
			_, err := f.worker.submitNested(f.running[0], wproto.Request{Method: "child"})
			require.NoError(t, err)
			r.settled(func() { f.hasWritten = true })
			pass(second)
			f.replies <- wire.Answer{ID: f.running[0], Outcome: wproto.Outcome{Error: &wproto.Error{Message: "the child timed out"}}}
			pass(0)
			assert.Equal(t, wproto.TimedOut, parent.Status())
		})
	}
}

// unnoticed is a context whose timer has yet to fire.
type unnoticed struct{ context.Context }

func (unnoticed) Done() <-chan struct{} { return nil }

func TestAChildGetsItsParentsWholeTimeEvenIfTheHostHasYetToSeeThatStart(t *testing.T) {
	simulate(t, Config{Timeout: time.Minute}, 1, func(t *testing.T, r *rig) {
		pass(time.Hour)
		_, _, f := r.sendAhead()
		_, err := f.worker.submitNested(f.tickets[0], wproto.Request{Method: "child"})
		assert.NoError(t, err)
	})
}
