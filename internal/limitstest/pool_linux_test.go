package limitstest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner"
)

func TestPoolStartWithNoProcessToSpare(t *testing.T) {
	unprivileged(t)
	cfg := spawner.Config{Command: goWorker(), Dir: public}
	lift := forbidForks(t, 0)
	_, err := spawner.NewPool(testkit.Context(t), cfg)
	assert.ErrorContains(t, err, noProcess)
	lift()
	assert.Equal(t, 1, testkit.Call[int](t, open(t, cfg), "echo", 1))
}

func TestReplacementWithNoProcessToSpare(t *testing.T) {
	unprivileged(t)
	pool := open(t, spawner.Config{Command: goWorker()})
	lift := forbidForks(t, 0)
	assert.Equal(t, new(1), testkit.Failure(t, testkit.Submit(t, pool, "exit", 1), wproto.Crashed).ExitCode)
	_, err := wproto.Call[int](testkit.Context(t), pool, "echo", []int{1})
	assert.ErrorIs(t, err, wproto.ErrNoWorker)
	assert.ErrorContains(t, err, noProcess)
	lift()
	require.Eventually(t, func() bool {
		_, err := wproto.Call[int](t.Context(), pool, "echo", []int{1})
		return err == nil
	}, testkit.Patience, 10*time.Millisecond)
}

func TestCommandWithNoProcessToSpare(t *testing.T) {
	unprivileged(t)
	pool := open(t, spawner.Config{})
	run := func() *wproto.Job {
		job, err := wproto.Submit(testkit.Context(t), pool, wproto.RunCommand, wproto.Command{Args: []string{"true"}})
		require.NoError(t, err)
		return job
	}
	lift := forbidForks(t, 0)
	e := testkit.Failure(t, run(), wproto.Rejected)
	assert.ErrorContains(t, e, noProcess)
	assert.Nil(t, e.ExitCode, "126 would say that it is not executable")
	lift()
	testkit.Result[any](t, run())
}

func TestNestedJobWithNoProcessToSpare(t *testing.T) {
	unprivileged(t)
	pool := open(t, spawner.Config{Command: goWorker()})
	lift := forbidForks(t, 0)
	assert.ErrorContains(t, testkit.Failure(t, testkit.Submit(t, pool, "delegate", "echo", []int{1}), wproto.Failed), noProcess)
	lift()
	assert.Equal(t, 1, testkit.Call[int](t, pool, "delegate", "echo", []int{1}))
}
