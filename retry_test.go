package wproto_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/protocol"
)

const handlerError = -32000

func retried(ctx context.Context, t *testing.T, policy wproto.RetryPolicy) (*manual, *wproto.Job) {
	t.Helper()
	m := &manual{}
	job, err := wproto.Submit(ctx, wproto.Retry(m, policy), "work", []int{7})
	require.NoError(t, err)
	return m, job
}

func TestRetryBacksOffWithJitterUpToItsCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const attempts, longest = 20, 8 * time.Second
		m, job := retried(t.Context(), t, wproto.RetryPolicy{Attempts: attempts, Backoff: time.Second, MaxBackoff: longest})
		limit, capped := time.Second, map[time.Duration]bool{}
		for i := 1; i < attempts; i++ {
			m.submitted()[i-1].fail(handlerError)
			failed := time.Now()
			time.Sleep(time.Minute)
			require.Len(t, m.submitted(), i+1)
			next := m.submitted()[i]
			assert.Equal(t, i+1, next.req.Attempt)
			gap := next.Job().Times().Submitted.Sub(failed)
			assert.True(t, limit/2 <= gap && gap <= limit, "attempt %d came after %v; the limit is %v", i+1, gap, limit)
			if limit == longest {
				capped[gap] = true
			}
			limit = min(2*limit, longest)
		}
		assert.Greater(t, len(capped), 5)
		m.submitted()[attempts-1].fail(protocol.CodeCrashed)
		time.Sleep(time.Minute)
		assert.Len(t, m.submitted(), attempts)
		assert.Equal(t, wproto.Crashed, job.Status())
	})
}

// OUT-1
func TestRetryRepeatsOnlyTheOutcomesThatQualify(t *testing.T) {
	onlyCrashes := []wproto.Status{wproto.Crashed}
	for _, c := range []struct {
		on   []wproto.Status
		err  wproto.Error
		want wproto.Status
	}{
		{nil, wproto.Error{Code: handlerError}, wproto.Completed},
		{nil, wproto.Error{Code: protocol.CodeCrashed}, wproto.Completed},
		{nil, wproto.Error{Code: protocol.CodeTimeout}, wproto.Completed},
		{nil, wproto.Error{Code: handlerError, Permanent: true}, wproto.Failed},
		{nil, wproto.Error{Code: protocol.CodeCancelled}, wproto.Cancelled},
		{nil, wproto.Error{Code: protocol.CodeNoWorker}, wproto.Rejected},
		{onlyCrashes, wproto.Error{Code: protocol.CodeCrashed}, wproto.Completed},
		{onlyCrashes, wproto.Error{Code: handlerError}, wproto.Failed},
	} {
		synctest.Test(t, func(t *testing.T) {
			m, job := retried(t.Context(), t, wproto.RetryPolicy{Attempts: 3, On: c.on})
			m.submitted()[0].Finish(wproto.Outcome{Error: &c.err}, time.Now())
			time.Sleep(time.Hour)
			for _, again := range m.submitted()[1:] {
				again.echo()
			}
			synctest.Wait()
			assert.Equal(t, c.want, job.Status(), "%+v", c)
		})
	}
}

func TestRetryStopsDuringItsBackoff(t *testing.T) {
	for _, how := range []string{"cancel", "context"} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			m, job := retried(ctx, t, wproto.RetryPolicy{Attempts: 3, Backoff: time.Second})
			m.submitted()[0].fail(handlerError)
			synctest.Wait()
			map[string]func(){"cancel": job.Cancel, "context": cancel}[how]()
			synctest.Wait()
			require.Equal(t, wproto.Cancelled, job.Status(), how)
			outcome, _ := job.Outcome()
			assert.False(t, outcome.Error.NotStarted, "an attempt has run")
			time.Sleep(time.Hour)
			assert.Len(t, m.submitted(), 1)
		})
	}
}

type closing struct {
	*manual
	closed chan struct{}
}

func (c closing) Closed() <-chan struct{} { return c.closed }

func TestClosingTheRunnerEndsABackoffWithTheLastOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := closing{&manual{}, make(chan struct{})}
		policy := wproto.RetryPolicy{Backoff: time.Hour}
		job, err := wproto.Submit(t.Context(), wproto.Retry(wproto.Retry(r, policy), policy), "work", nil)
		require.NoError(t, err)
		r.submitted()[0].fail(protocol.CodeCrashed)
		synctest.Wait()
		require.Equal(t, wproto.Pending, job.Status())
		close(r.closed)
		assert.Len(t, r.submitted(), 1)
		assert.Equal(t, wproto.Crashed, job.Status())
	})
}

func TestCancellingARetriedJobCancelsItsAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, job := retried(t.Context(), t, wproto.RetryPolicy{Attempts: 3})
		m.submitted()[0].fail(handlerError)
		time.Sleep(time.Hour)
		job.Cancel()
		assert.Equal(t, wproto.Cancelled, m.submitted()[1].Job().Status())
		assert.Equal(t, wproto.Cancelled, job.Status())
	})
}
