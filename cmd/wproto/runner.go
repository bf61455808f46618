package main

import (
	"context"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
)

// runner is a pool or a queue that treats each job as the flags say.
type runner struct {
	target   wproto.Runner
	remote   *sender         // nil for a pool
	local    *spawner.Pool   // nil for a queue
	all      []*spawner.Pool // this pool, and then the named ones
	flags    *jobFlags
	retrying wproto.Runner   // nil without --retries
	open     context.Context // ends once the pool has closed
	closed   func()
}

// start starts the pool. The first signal gives up the start, and the second closes the pool.
func (j *jobFlags) start(cfg spawner.Config, sig *signals) (*runner, error) {
	r := &runner{flags: j}
	if j.queue.on() {
		queue, err := j.queue.open(sig.first, cfg.Logger)
		if err != nil {
			return nil, err
		}
		r.remote = newSender(queue, cfg)
		r.target = r.remote
	} else {
		all, err := j.named.start(sig.first, cfg)
		if err != nil {
			return nil, err
		}
		r.target, r.local, r.all = all[0], all[0], all
	}
	r.open, r.closed = context.WithCancel(context.Background())
	if j.retries > 0 {
		r.retrying = wproto.Retry(r.target, j.policy())
	}
	context.AfterFunc(sig.second, r.close)
	return r, nil
}

// Submit implements wproto.Runner. A job that can be retried lives as long as the pool, whatever happens to ctx.
func (r *runner) Submit(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	if req.NoWait = r.flags.noWait; req.Traceparent == "" {
		req.Traceparent = r.flags.traceparent
	}
	if r.retrying == nil || r.open.Err() != nil {
		return r.target.Submit(ctx, req)
	}
	return r.retrying.Submit(r.open, req)
}

// close closes the pools, and ends the jobs that wait for a retry.
func (r *runner) close() {
	if closeAll(r.all); r.remote != nil {
		r.remote.close()
	}
	r.closed()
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
