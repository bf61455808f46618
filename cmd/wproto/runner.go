package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
)

var retryable = []wproto.Status{wproto.Failed, wproto.Crashed, wproto.TimedOut, wproto.Rejected}

// jobFlags is the part of a command line that says how each job is submitted.
type jobFlags struct {
	retries     int
	backoff     time.Duration
	retryOn     []string
	traceparent string
	noWait      bool
	named       namedPools
	queue       *queueFlags // where jobs go in place of a pool, if it is on
}

func (j *jobFlags) declare(cmd *cobra.Command) {
	f := cmd.Flags()
	f.IntVar(&j.retries, "retries", 0, "give a job up to `N` more attempts")
	f.Var((*duration)(&j.backoff), "backoff", "wait about `TIME` before the first retry, and twice as long before each next one")
	f.StringSliceVar(&j.retryOn, "retry-on", j.retryOn, "retry these `STATUSES`: failed, crashed, timeout, rejected")
}

func (j *jobFlags) check() error {
	if j.backoff == 0 {
		return errors.New("--backoff must be more than 0")
	}
	if len(j.retryOn) == 0 {
		return errors.New("--retry-on needs a status")
	}
	for _, status := range j.retryOn {
		if !slices.Contains(retryable, wproto.Status(status)) {
			return fmt.Errorf("--retry-on takes failed, crashed, timeout or rejected, not %q", status)
		}
	}
	return nil
}

// policy returns the retries that the flags ask for.
func (j *jobFlags) policy() wproto.RetryPolicy {
	policy := wproto.RetryPolicy{Attempts: max(j.retries, j.retries+1), Backoff: j.backoff, MaxBackoff: max(j.backoff, 30*time.Second)}
	for _, status := range j.retryOn {
		policy.On = append(policy.On, wproto.Status(status))
	}
	return policy
}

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
