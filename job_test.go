package wproto_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
)

func TestAJobMovesThroughItsStagesAndKeepsItsFirstOutcome(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	d := &manualJob{}
	d.Init(7, at(1), d)
	job := d.Job()
	assert.Equal(t, "7", job.ID())

	d.Start(41, at(2))
	assert.Equal(t, wproto.Running, job.Status())
	d.Unstart()
	assert.Equal(t, wproto.Pending, job.Status())
	assert.Zero(t, job.PID())
	assert.Equal(t, wproto.Times{Submitted: at(1)}, job.Times())
	_, done := job.Outcome()
	assert.False(t, done)

	d.Start(42, at(3))
	d.Finish(wproto.Outcome{}, at(4))
	d.Start(43, at(5))
	job.Cancel()
	for range 2 {
		outcome, err := job.Wait(t.Context())
		require.NoError(t, err)
		assert.NoError(t, outcome.Err())
	}
	assert.Equal(t, wproto.Completed, job.Status())
	assert.Equal(t, 42, job.PID())
	assert.Equal(t, wproto.Times{Submitted: at(1), Started: at(3), Finished: at(4)}, job.Times())
}

func TestOnDoneRunsEachFunctionOnceHoweverItRacesTheOutcome(t *testing.T) {
	for range 200 {
		job, err := wproto.Submit(t.Context(), &manual{}, "m", nil)
		require.NoError(t, err)
		calls := make(chan wproto.Status)
		var racers sync.WaitGroup
		for range 3 {
			racers.Go(func() {
				job.OnDone(func() { calls <- job.Status() }) // which would block a caller of Cancel
			})
			racers.Go(job.Cancel)
		}
		racers.Wait()
		for range 3 {
			require.Equal(t, wproto.Cancelled, <-calls)
		}
	}
}
