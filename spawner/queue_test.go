package spawner_test

import (
	"context"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner"
)

func TestAFullQueueHoldsCallersBack(t *testing.T) {
	full := func(t *testing.T) (*spawner.Pool, *wproto.Job, <-chan error) {
		pool, _ := open(t, spawner.Config{Command: testkit.Go(t, 1), Queue: 2})
		running := testkit.Occupy(t.Context(), t, pool)
		newLedger(t).add(t, pool, 2)
		held := make(chan error, 1)
		go func() {
			_, err := wproto.Call[int](t.Context(), pool, "pid", nil)
			held <- err
		}()
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		_, err := wproto.Submit(ctx, pool, "exit", []int{1})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		return pool, running, held
	}
	t.Run("until there is room", func(t *testing.T) {
		pool, running, held := full(t)
		running.Cancel()
		assert.NoError(t, <-held)
		assert.Equal(t, running.PID(), testkit.Call[int](t, pool, "pid"))
	})
	t.Run("until the pool closes", func(t *testing.T) {
		pool, _, held := full(t)
		require.NoError(t, pool.Close())
		assert.ErrorIs(t, <-held, wproto.ErrClosed)
	})
}

func TestJobsFillEverySlotAndNoMore(t *testing.T) {
	pool, _ := open(t, spawner.Config{Command: testkit.Go(t, 2), Workers: 2})
	jobsOn := map[int]int{}
	for range 4 {
		jobsOn[testkit.Occupy(t.Context(), t, pool).PID()]++
	}
	assert.Equal(t, []int{2, 2}, slices.Collect(maps.Values(jobsOn)))
	assert.Equal(t, wproto.Pending, testkit.Submit(t, pool, "pid").Status())
}

func TestConcurrentCallersGetTheirOwnResults(t *testing.T) {
	testkit.EachWire(t, func(t *testing.T, command []string) {
		pool, _ := open(t, spawner.Config{Command: command, Workers: 2, Queue: 4})
		var callers sync.WaitGroup
		for caller := range 16 {
			callers.Go(func() {
				ctx := testkit.Context(t)
				for i := range 30 {
					got, err := wproto.Call[int](ctx, pool, "subtract", []int{caller * 100, i})
					assert.NoError(t, err)
					assert.Equal(t, caller*100-i, got)
				}
			})
		}
		callers.Wait()
	})
}
