package wproto_test

import (
	"context"
	"math"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/runner"
	"github.com/wproto/wproto/protocol"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// manual is a Runner whose jobs the test finishes.
type manual struct {
	mu     sync.Mutex
	jobs   []*manualJob
	refuse error
}

type manualJob struct {
	runner.Driver
	req wproto.Request
	ctx context.Context
}

func (m *manual) Submit(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.refuse != nil {
		return nil, m.refuse
	}
	j := &manualJob{req: req, ctx: ctx}
	m.jobs = append(m.jobs, j)
	j.Init(uint64(len(m.jobs)), time.Now(), j)
	return j.Job(), nil
}

// submitted returns the jobs so far, once every goroutine in the test's bubble is blocked.
func (m *manual) submitted() []*manualJob {
	synctest.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.jobs)
}

func (j *manualJob) Cancel()                   { j.fail(protocol.CodeCancelled) }
func (*manualJob) Signal(syscall.Signal) error { return wproto.ErrNotRunning }
func (*manualJob) Assist()                     {}

func (j *manualJob) fail(code int) {
	j.Finish(wproto.Outcome{Error: &wproto.Error{Code: code}}, time.Now())
}

// echo completes the job with its params.
func (j *manualJob) echo() { j.Finish(wproto.Outcome{Result: j.req.Params}, time.Now()) }

// echoes is a Runner that completes each job at once with its params.
type echoes struct{}

func (echoes) Submit(_ context.Context, req wproto.Request) (*wproto.Job, error) {
	j := &manualJob{req: req}
	j.Init(1, time.Now(), j)
	j.echo()
	return j.Job(), nil
}

func TestCallDecodesTheResult(t *testing.T) {
	got, err := wproto.Call[struct{ A int }](t.Context(), echoes{}, "m", map[string]int{"a": 2})
	require.NoError(t, err)
	assert.Equal(t, 2, got.A)

	partial, err := wproto.Call[[]int](t.Context(), echoes{}, "m", []any{1, "two"})
	assert.ErrorContains(t, err, "job completed, but its result cannot be decoded: at 1: expected int")
	assert.NotErrorIs(t, err, wproto.ErrFailed)
	assert.Nil(t, partial)
}

func TestCallSubmitsNothingWithBadParams(t *testing.T) {
	r := &manual{}
	for _, params := range []any{[]float64{math.NaN()}, []string{"\xff"}, make(chan int)} {
		_, err := wproto.Call[any](t.Context(), r, "m", params)
		assert.ErrorIs(t, err, wproto.ErrInvalidParams)
	}
	assert.Empty(t, r.jobs)
}

func TestCallPassesOnARefusal(t *testing.T) {
	_, err := wproto.Call[any](t.Context(), &manual{refuse: &wproto.Error{Code: protocol.CodeClosed}}, "m", nil)
	assert.ErrorIs(t, err, wproto.ErrClosed)
}

func TestCallReturnsWhenItsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := wproto.Call[any](ctx, &manual{}, "m", nil)
		assert.Equal(t, context.DeadlineExceeded, err)
	})
}

func TestOptionsReachTheRequest(t *testing.T) {
	req, err := wproto.NewRequest("m", nil, wproto.WithLabels("n", "t"), wproto.WithTraceparent("p"))
	require.NoError(t, err)
	assert.Equal(t, wproto.Request{Method: "m", Name: "n", Tag: "t", Traceparent: "p"}, req)
}

func TestWaitAllHasOneDeadlineAndStopsNoJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &manual{}
		first, _ := wproto.Submit(t.Context(), r, "m", nil)
		second, _ := wproto.Submit(t.Context(), r, "m", nil)
		time.AfterFunc(time.Second, r.jobs[0].echo)
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		start := time.Now()
		assert.ErrorIs(t, wproto.WaitAll(ctx, first, second), context.DeadlineExceeded)
		assert.Equal(t, 2*time.Second, time.Since(start))
		assert.Equal(t, wproto.Pending, second.Status())

		r.jobs[1].fail(protocol.CodeCrashed)
		assert.NoError(t, wproto.WaitAll(ctx, first, second), "any outcome counts, even past the deadline")
	})
}
