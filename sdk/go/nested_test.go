package worker_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	worker "github.com/wproto/wproto/sdk/go"
)

func TestNestedJobsRunInProcess(t *testing.T) {
	w := worker.New()
	worker.Handle(w, "factorial", func(ctx context.Context, p struct{ N int }) (int, error) {
		if p.N == 0 {
			return 1, nil
		}
		below, err := wproto.Call[int](ctx, worker.Host(ctx), "factorial", []int{p.N - 1})
		return p.N * below, err
	})
	assert.Equal(t, 24, testkit.Call[int](t, w, "factorial", 4))
}

func TestHostNeedsARunningJob(t *testing.T) {
	_, err := wproto.Call[any](t.Context(), worker.Host(t.Context()), "echo", nil)
	require.ErrorIs(t, err, wproto.ErrRejected)
	assert.ErrorContains(t, err, "running job")
}

func TestRunawayNestingInTheCallersProcessIsRejected(t *testing.T) {
	w, calls := worker.New(), 0
	worker.Handle(w, "again", func(ctx context.Context, _ struct{}) (int, error) {
		calls++
		return wproto.Call[int](ctx, worker.Host(ctx), "again", nil)
	})
	_, err := wproto.Call[int](t.Context(), w, "again", nil)
	require.ErrorContains(t, err, "limit of 8")
	require.Equal(t, 9, calls)
}
