package spawner

import (
	"cmp"
	"context"
	"errors"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/sched"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// nestedJob is a job that one of the pool's jobs has submitted, to any pool.
type nestedJob struct {
	parent  *handle
	abandon context.CancelFunc // ends the context that it lives under

	// The lock of the parent's pool guards the rest.
	sched.Child
	job *wproto.Job // nil until Submit has returned
}

type nestedKey struct{}

// nestedIn returns the record of a request whose parent is on this pool, or nil.
func (p *Pool) nestedIn(ctx context.Context, req *wproto.Request) *nestedJob {
	if req.Depth == 0 {
		return nil
	}
	n, _ := ctx.Value(nestedKey{}).(*nestedJob)
	if n == nil || n.parent.pool != p {
		return nil
	}
	return n
}

// submitNested runs a request from w's job with that id.
func (w *worker) submitNested(id uint64, req wproto.Request) (*wproto.Job, error) {
	p, n := w.pool, &nestedJob{}
	n.Owner = n
	ctx, refusal := w.permitNested(id, n, &req)
	if refusal != nil {
		return nil, refusal
	}
	job, err := p.Submit(ctx, req)
	if err != nil && errors.Is(err, ctx.Err()) { // its parent is out of time
		late := abandoned(ctx)
		late.NotStarted = true
		err = late
	}
	if err != nil {
		n.abandon()
		return nil, err
	}
	p.lock()
	n.job = job
	p.adoptLocked(n)
	p.unlock()
	job.OnDone(func() {
		defer n.abandon()
		p.lock()
		defer p.unlock()
		p.sched.ChildEnded(&n.Child)
	})
	return job, nil
}

// permitNested checks the limits on nesting, and returns the context for the child, which has its parent's deadline.
func (w *worker) permitNested(id uint64, n *nestedJob, req *wproto.Request) (context.Context, *wproto.Error) {
	p := w.pool
	p.lock()
	defer p.unlock()
	j, refusal := p.sched.Nest(w.Worker, id)
	privileged := req.Method == wproto.RunCommand || req.OutputFile != ""
	switch {
	case refusal != nil:
		return nil, refusal
	case privileged && !p.cfg.AllowCommands:
		return nil, wire.Errorf(protocol.CodeUnavailable,
			"this pool does not let workers run commands or name files; --allow-commands or Config.AllowCommands does")
	case privileged && !w.local:
		return nil, wire.Errorf(protocol.CodeUnavailable, "only a worker on its private pipes may run commands or name files")
	}

	parent := taskOf(j)
	n.parent, req.Depth = parent.handle, j.Depth+1
	_, started := j.Times()
	started = cmp.Or(started, p.sched.Now()) // a worker can run a job before it answers the one in front
	deadline := parent.deadline
	if own := p.timeOf(started).Add(j.Timeout); j.Timeout > 0 && (deadline.IsZero() || own.Before(deadline)) {
		deadline = own
	}
	ctx := context.WithValue(context.Background(), nestedKey{}, n)
	if deadline.IsZero() {
		ctx, n.abandon = context.WithCancel(ctx)
	} else {
		ctx, n.abandon = context.WithDeadline(ctx, deadline)
	}
	return ctx, nil
}

func (p *Pool) adoptLocked(n *nestedJob) {
	var parent *sched.Job
	if t := n.parent.task; t != nil {
		parent = &t.sched
	}
	p.sched.Adopt(parent, &n.Child)
}
