package spawner

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/sched"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// Submit implements [wproto.Runner]. The error is a [*wproto.Error], or ctx's if that ends before the job is accepted.
func (p *Pool) Submit(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	if req.Pool != "" {
		return p.forward(ctx, req)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	now := time.Now()
	t := spareTasks.Get().(*task)
	h := &handle{pool: p, task: t}
	h.Init(p.lastID.Add(1), now, h)
	t.handle, t.req = h, req
	t.deadline, _ = ctx.Deadline()

	refusal := p.prepare(t)
	if refusal != nil {
		p.lock()
		defer p.unlock()
		p.counters.count(refusal)
		return nil, refusal
	}
	if ctx.Done() != nil {
		t.unwatch = context.AfterFunc(ctx, func() { h.stop(abandoned(ctx), sched.Patiently) })
	}
	refusal = p.enter(t, p.nestedIn(ctx, &req), now)
	if refusal != nil {
		h.Finish(wproto.Outcome{}, now) // closes its output file
		return nil, cmp.Or(ctx.Err(), error(refusal))
	}
	return h.Job(), nil
}

// abandoned returns the verdict on a job whose context has ended.
func abandoned(ctx context.Context) *wproto.Error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return sched.DeadlineError()
	}
	return wire.Errorf(protocol.CodeCancelled, "job cancelled: %v", context.Cause(ctx))
}

// forward submits to the pool that the request names.
func (p *Pool) forward(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	other := p.cfg.Pools[req.Pool]
	if other == nil {
		return nil, wire.Errorf(protocol.CodeUnavailable, "no pool is named %q", req.Pool)
	}
	p.lock()
	refused := p.sched.IsClosing() && req.Depth == 0
	p.unlock()
	if refused {
		return nil, sched.ClosedError()
	}
	req.Pool = ""
	return other.Submit(ctx, req)
}

// prepare fits a request to the pool and its workers, or returns why it cannot be sent.
func (p *Pool) prepare(t *task) *wproto.Error {
	req := &t.req
	req.Depth = min(max(req.Depth, 0), p.cfg.MaxDepth)
	req.Timeout = cmp.Or(max(req.Timeout, 0), p.cfg.Timeout)
	j := &t.sched
	j.Owner, j.Depth, j.NoWait = t, req.Depth, req.NoWait
	j.Timeout, j.QueueTimeout = req.Timeout, cmp.Or(max(req.QueueTimeout, 0), p.cfg.QueueTimeout)
	j.Output, j.Command = wire.WantsOutput(req), req.Method == wproto.RunCommand
	if !t.deadline.IsZero() {
		j.Deadline = t.deadline.Sub(p.epoch)
	}
	req.QueueTimeout = 0 // the wait is this pool's to limit, and not its worker's

	var refusal *wproto.Error
	if j.Command {
		t.command, refusal = parseCommand(req)
	} else {
		refusal = p.newest.Load().fit(t)
	}
	if refusal == nil && j.Output {
		refusal = t.RouteOutput(req)
	}
	return refusal
}

// fit puts t's request in a form that such workers take, or returns why there is none.
func (a *abilities) fit(t *task) *wproto.Error {
	if a.slots == 0 {
		return wire.Errorf(protocol.CodeUnavailable, "the pool has no worker command, so it runs only commands, and not %q", t.req.Method)
	}
	if !a.blobs {
		t.req.Params = wire.Inline(t.req.Params)
	}
	sent := *t.outgoing()
	sent.Watch = sent.Watch || a.forks // as its connection will send it
	if err := wire.CheckRequest(&sent, a.limits); err != nil {
		return err
	}
	t.sched.Size = wire.Size(&sent)
	if t.sched.Output && !a.output {
		return wire.Errorf(protocol.CodeUnavailable, "the job asks for its output, which these workers cannot give: "+
			"that takes an SDK worker whose private pipes, stdout and stderr lead straight to the host")
	}
	return nil
}

// enter gives t to the scheduler, and returns once it is accepted or refused. t must not be used afterwards.
func (p *Pool) enter(t *task, nested *nestedJob, now time.Time) *wproto.Error {
	j := &t.sched
	p.lockAt(now)
	if nested != nil {
		j.AsChild = &nested.Child
	}
	refusal := p.sched.Submit(j, t.req.Method)
	if refusal != nil {
		p.counters.count(refusal)
		p.unlock()
		return refusal
	}
	if j.QueueTimeout > 0 {
		t.queueTimer = time.AfterFunc(j.QueueTimeout, t.expire)
	}
	if j.State() == sched.Blocked {
		admitted := make(chan *wproto.Error, 1)
		t.admitted = admitted
		p.unlock()
		return <-admitted
	}
	if nested != nil {
		p.adoptLocked(nested)
	}
	p.sched.Decide()
	if w := p.sched.WorthPolling(j); w != nil {
		t.quick = workerOf(w).link
	}
	p.unlock()
	return nil
}
