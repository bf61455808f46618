package main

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

// runner is a pool or a queue that treats each job as the flags say.
type runner struct {
	target wproto.Runner
	remote *sender         // nil for a pool
	local  *spawner.Pool   // nil for a queue
	all    []*spawner.Pool // this pool, and then the named ones
	flags  *jobFlags

	accepting     context.Context // ends at the first signal, or with drain
	stopAccepting func()
	forced        context.Context  // ends at the second signal
	isCutShort    jobfile.CutShort // cutShort, bound once for all jobs
}

// start starts the pool. The first signal gives up the start, or refuses later jobs, and the second closes the pool.
func (j *jobFlags) start(cfg spawner.Config, sig *signals) (*runner, error) {
	r := &runner{flags: j, forced: sig.second}
	if j.queue.on() {
		queue, err := j.queue.open(sig.first, cfg.Logger)
		if err != nil {
			return nil, err
		}
		r.remote = newSender(queue, cfg, j.stored)
		r.target = r.remote
	} else {
		all, err := j.named.start(sig.first, cfg)
		if err != nil {
			return nil, err
		}
		r.target, r.local, r.all = all[0], all[0], all
	}
	r.accepting, r.stopAccepting = context.WithCancel(sig.first)
	r.isCutShort = r.cutShort
	context.AfterFunc(sig.second, r.close)
	return r, nil
}

// Submit implements wproto.Runner. A job that can be retried lives as long as the pool, whatever happens to ctx.
func (r *runner) Submit(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	job, _, err := r.Begin(ctx, req)
	return job, err
}

// Begin implements jobfile.Runner.
func (r *runner) Begin(ctx context.Context, req wproto.Request) (*wproto.Job, jobfile.CutShort, error) {
	if r.accepting.Err() != nil {
		return nil, r.isCutShort, errStopping
	}
	req.NoWait = r.flags.noWait
	if req.Traceparent == "" {
		req.Traceparent = r.flags.traceparent
	}
	if r.flags.retries == 0 {
		job, err := r.target.Submit(ctx, req)
		return job, r.isCutShort, err
	}
	tries := &attempts{runner: r.target}
	job, err := wproto.Retry(tries, r.flags.policy()).Submit(r.accepting, req)
	// A retry that is refused leaves its job with the error of the attempt before.
	return job, func(e *wproto.Error, at time.Time) bool {
		return r.cutShort(e, at) || r.cutShort(tries.lastError(), at)
	}, err
}

// Stores implements jobfile.Runner.
func (r *runner) Stores() bool { return r.remote != nil }

// cutShort reports whether a signal may be why a job ended so. After the second, a handler can fail in any way.
func (r *runner) cutShort(err *wproto.Error, ended time.Time) bool {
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
	return r.accepting.Err() != nil && (signalled || r.forced.Err() != nil || errors.Is(err, wproto.ErrClosed))
}

// drain ends the jobs that have not started, or that wait for a retry. Running jobs and their nested ones go on.
func (r *runner) drain() {
	r.stopAccepting()
	for _, pool := range r.all {
		pool.Drain()
	}
	if r.remote != nil {
		r.remote.drain()
	}
}

// close is drain, and then closes the pools.
func (r *runner) close() {
	r.drain()
	closeAll(r.all)
	if r.remote != nil {
		r.remote.close()
	}
}

// shutdown lets the pools finish their jobs, and then closes.
func (r *runner) shutdown() {
	for _, pool := range r.all {
		_ = pool.Shutdown(context.Background()) // fails only when its context ends
	}
	r.close()
}

// methods lists what the workers offer. A queue does not know.
func (r *runner) methods() []protocol.Method {
	if r.local == nil {
		return nil
	}
	return r.local.Methods()
}
