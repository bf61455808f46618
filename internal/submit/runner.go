// Package submit has the runners that the wproto command gives its jobs to: pools or a queue, with retries, that stop
// in two steps as signals come.
package submit

import (
	"context"
	"errors"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/jobfile"
	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
)

// errStopping refuses a job that comes after a signal.
var errStopping = &wproto.Error{Code: protocol.CodeClosed, Message: "wproto is stopping, and starts no more jobs"}

// Options says how a Runner treats each job, and when it stops.
type Options struct {
	Retry       wproto.RetryPolicy // with under two Attempts, a job is not retried
	NoWait      bool               // replaces each request's
	Traceparent string             // for a request that has none

	FirstSignal  context.Context // required; its end gives up the start, or refuses later jobs
	SecondSignal context.Context // required; its end closes the Runner
}

// Runner is pools or a queue that treat each job as the Options say.
type Runner struct {
	target wproto.Runner
	remote *sender         // nil for pools
	pools  []*spawner.Pool // the main pool, and then the named ones; nil for a queue
	opts   Options

	accepting     context.Context // ends at the first signal, or with Drain
	stopAccepting func()
	isCutShort    jobfile.CutShort // cutShort, bound once for all jobs
}

// start makes a Runner that has its target ready for jobs.
func (r *Runner) start() {
	r.accepting, r.stopAccepting = context.WithCancel(r.opts.FirstSignal)
	r.isCutShort = r.cutShort
	context.AfterFunc(r.opts.SecondSignal, r.Close)
}

// Submit implements wproto.Runner. A job that can be retried lives as long as the pool, whatever happens to ctx.
func (r *Runner) Submit(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	job, _, err := r.Begin(ctx, req)
	return job, err
}

// Begin implements jobfile.Runner.
func (r *Runner) Begin(ctx context.Context, req wproto.Request) (*wproto.Job, jobfile.CutShort, error) {
	if r.accepting.Err() != nil {
		return nil, r.isCutShort, errStopping
	}
	req.NoWait = r.opts.NoWait
	if req.Traceparent == "" {
		req.Traceparent = r.opts.Traceparent
	}
	if r.opts.Retry.Attempts < 2 {
		job, err := r.target.Submit(ctx, req)
		return job, r.isCutShort, err
	}
	tries := NewAttempts(r.target)
	job, err := wproto.Retry(tries, r.opts.Retry).Submit(r.accepting, req)
	// A retry that is refused leaves its job with the error of the attempt before.
	return job, func(e *wproto.Error, at time.Time) bool {
		return r.cutShort(e, at) || r.cutShort(tries.lastError(), at)
	}, err
}

// Stores implements jobfile.Runner.
func (r *Runner) Stores() bool { return r.remote != nil }

// cutShort reports whether a signal may be why a job ended so. After the second, a handler can fail in any way.
func (r *Runner) cutShort(err *wproto.Error, ended time.Time) bool {
	if err == nil {
		return false
	}
	// A service manager signals the workers too, and their jobs can end just before wproto sees its own signal.
	signalled := errors.Is(err, wproto.ErrCancelled) || err.Signal == "SIGTERM" && errors.Is(err, wproto.ErrCrashed)
	if signalled {
		select {
		case <-r.accepting.Done():
		case <-time.After(time.Until(ended.Add(250 * time.Millisecond))):
		}
	}
	return r.accepting.Err() != nil && (signalled || r.opts.SecondSignal.Err() != nil || errors.Is(err, wproto.ErrClosed))
}

// Drain ends the jobs that have not started, or that wait for a retry. Running jobs and their nested ones go on.
func (r *Runner) Drain() {
	r.stopAccepting()
	for _, pool := range r.pools {
		pool.Drain()
	}
	if r.remote != nil {
		r.remote.drain()
	}
}

// Close is Drain, and then closes the pools or the queue.
func (r *Runner) Close() {
	r.Drain()
	closeAll(r.pools)
	if r.remote != nil {
		r.remote.close()
	}
}

// Shutdown lets the pools finish their jobs, and then closes.
func (r *Runner) Shutdown() {
	for _, pool := range r.pools {
		_ = pool.Shutdown(context.Background()) // fails only when its context ends
	}
	r.Close()
}

// Methods lists what the workers offer. A queue does not know.
func (r *Runner) Methods() []protocol.Method {
	if r.remote != nil {
		return nil
	}
	return r.pools[0].Methods()
}

// Pools returns the main pool and then the named ones, in their order. A queue has none.
func (r *Runner) Pools() []*spawner.Pool { return r.pools }
