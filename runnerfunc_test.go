package wproto_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/wproto/wproto"
)

func ExampleRunnerFunc() {
	fake := wproto.RunnerFunc(func(_ context.Context, req wproto.Request) (any, error) {
		if req.Method == "add" {
			return 5, nil
		}
		return nil, wproto.ErrCrashed
	})
	fmt.Println(wproto.Call[int](context.Background(), fake, "add", []int{2, 3}))
	fmt.Println(wproto.Call[int](context.Background(), fake, "other", nil))
	// Output:
	// 5 <nil>
	// 0 job crashed
}

func TestARunnerFuncCanGiveAnyOutcome(t *testing.T) {
	own := &wproto.Error{Code: 7}
	for target, status := range map[error]wproto.Status{
		wproto.ErrFailed: wproto.Failed, wproto.ErrInvalidParams: wproto.Failed, own: wproto.Failed,
		wproto.ErrCrashed: wproto.Crashed, wproto.ErrTimeout: wproto.TimedOut, wproto.ErrCancelled: wproto.Cancelled,
		wproto.ErrRejected: wproto.Rejected, wproto.ErrQueueFull: wproto.Rejected,
	} {
		fake := wproto.RunnerFunc(func(context.Context, wproto.Request) (any, error) { return nil, target })
		_, err := wproto.Call[any](t.Context(), fake, "m", nil)
		assert.ErrorIs(t, err, target)
		e, _ := errors.AsType[*wproto.Error](err)
		assert.Equal(t, status, e.Status())
	}
}

func TestARunnerFuncsContextEndsWithItsJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := wproto.RunnerFunc(func(ctx context.Context, _ wproto.Request) (any, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		})
		_, err := wproto.Call[any](t.Context(), fake, "m", nil, wproto.WithTimeout(time.Second))
		assert.ErrorIs(t, err, wproto.ErrTimeout)

		job, _ := wproto.Submit(t.Context(), fake, "m", nil)
		assert.Equal(t, wproto.Running, job.Status())
		job.Cancel()
		synctest.Wait()
		assert.Equal(t, wproto.Cancelled, job.Status())
	})
}

func TestARunnerFuncThatIgnoresItsLimitTimesOutOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := wproto.RunnerFunc(func(context.Context, wproto.Request) (any, error) {
			time.Sleep(time.Minute)
			return 1, nil
		})
		began := time.Now()
		job, _ := wproto.Submit(t.Context(), fake, "m", nil, wproto.WithTimeout(time.Second))
		<-job.Done()
		assert.Equal(t, wproto.TimedOut, job.Status())
		assert.Equal(t, time.Second, time.Since(began))
		<-job.Stopped()
		assert.Equal(t, time.Minute, time.Since(began))
	})
}
