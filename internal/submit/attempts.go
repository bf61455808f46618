package submit

import (
	"context"
	"sync"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// Attempts is the Runner beneath one job's retries. The end of a context refuses the next attempt and spares the present
// one, so that after a signal a job can take its time and is not started again.
type Attempts struct {
	runner wproto.Runner

	mu      sync.Mutex // held during a Submit
	last    *wproto.Job
	refusal error // of an attempt after last
}

// NewAttempts returns the Attempts of one job on runner.
func NewAttempts(runner wproto.Runner) *Attempts { return &Attempts{runner: runner} }

// Submit implements wproto.Runner.
func (a *Attempts) Submit(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if ctx.Err() != nil {
		a.refusal = errStopping
		return nil, errStopping
	}
	job, err := a.runner.Submit(context.WithoutCancel(ctx), req)
	a.refusal = err
	if err == nil {
		a.last = job
	}
	return job, err
}

// Latest returns the last attempt that was accepted, or nil.
func (a *Attempts) Latest() *wproto.Job {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.last
}

// lastError returns why the last attempt was refused or did not complete, or nil.
func (a *Attempts) lastError() *wproto.Error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.refusal != nil {
		return wire.AsError(a.refusal, protocol.CodeInternal)
	}
	outcome, _ := a.last.Outcome()
	return outcome.Error
}
