package wproto

import (
	"context"
	"errors"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/wproto/wproto/protocol"
)

// RunnerFunc is a [Runner] that calls a function for each job, on a goroutine of its own. It is the way to fake a
// runner in a test, or to put anything else behind the interface.
//
// ctx ends when the job is cancelled or out of time, and in the latter case the caller hears at once. The result is encoded
// as params are, and [Stream] yields the elements of a slice.
//
// The error chooses the outcome: an [*Error] stands as it is, one of this package's Err values, such
// as [ErrCrashed], gives an error that matches it, and any other fails the job.
type RunnerFunc func(ctx context.Context, req Request) (result any, err error)

var lastFuncJob atomic.Uint64

// Submit implements [Runner].
func (f RunnerFunc) Submit(ctx context.Context, req Request) (*Job, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	j := &funcJob{}
	if req.Timeout > 0 {
		ctx, j.cancel = context.WithTimeout(ctx, req.Timeout)
	} else {
		ctx, j.cancel = context.WithCancel(ctx)
	}
	now := time.Now()
	j.Init(lastFuncJob.Add(1), now, j)
	j.Start(0, now)
	returned := make(chan struct{})
	j.Linger(returned)
	reportTimeout := func() {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			j.Finish(Outcome{Error: errorFor(ErrTimeout)}, time.Now())
		}
	}
	context.AfterFunc(ctx, reportTimeout)
	go func() {
		defer j.cancel()
		outcome := outcomeOf(f(ctx, req))
		close(returned)
		reportTimeout()
		j.Finish(outcome, time.Now())
	}()
	return (*Job)(&j.jobState), nil
}

type funcJob struct {
	jobState
	cancel context.CancelFunc
}

func (j *funcJob) Cancel()                   { j.cancel() }
func (*funcJob) Signal(syscall.Signal) error { return ErrShared }
func (*funcJob) Assist()                     {}

func outcomeOf(result any, err error) Outcome {
	if err != nil {
		return Outcome{Error: errorFor(err)}
	}
	encoded, err := protocol.Encode(result)
	if err != nil {
		return Outcome{Error: &Error{Code: protocol.CodeUnencodable, Message: "result has no JSON form: " + err.Error()}}
	}
	return Outcome{Result: encoded}
}

// errorFor returns an Error that matches the same targets as err.
func errorFor(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	for _, c := range targetCodes {
		if errors.Is(err, c.target) {
			return &Error{Code: c.code, Message: err.Error()}
		}
	}
	return &Error{Code: protocol.CodeHandler, Message: err.Error()}
}
