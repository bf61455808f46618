package worker

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// queueLimit is how many jobs can wait, as on a pool by default. As many nested jobs can wait besides.
const queueLimit = 10_000

// local runs a Worker's jobs in its caller's process.
type local struct {
	worker           *Worker
	slots            slots
	room, nestedRoom chan struct{} // each holds a token for each job that waits
	lastID           atomic.Uint64
	retired          atomic.Pointer[wproto.Error] // what jobs get once AfterJob has failed

	starting sync.Once
	ready    chan struct{} // closed once OnStart has returned
	startErr error         // fixed once ready is closed

	mu          sync.Mutex // guards closing, and makes its check one step with adding to active
	closing     bool
	active      sync.WaitGroup // OnStart, the calls of submit, and the jobs until they have stopped
	closed      chan struct{}  // closed once OnShutdown has returned
	shutdownErr error          // fixed once closed is closed
}

func (w *Worker) inProcess() *local {
	w.localOnce.Do(func() {
		w.local = &local{
			worker: w, slots: slots{free: max(w.Concurrency, 1)},
			room: make(chan struct{}, queueLimit), nestedRoom: make(chan struct{}, queueLimit),
			ready: make(chan struct{}), closed: make(chan struct{}),
		}
	})
	return w.local
}

// Submit runs a job in this process, with the same binding, hooks, limits and errors as on a pool with default
// settings. The first call runs OnStart with no arguments. A request for output or for another pool is rejected.
//
// A goroutine cannot be killed. If a handler ignores its context, its job gets its outcome when it would on a pool, but
// keeps its slot until the handler returns, which [wproto.Job.Stopped] tells. Nor can the worker be replaced: once
// AfterJob has failed, jobs are rejected with [wproto.ErrNoWorker].
func (w *Worker) Submit(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	return w.inProcess().submit(ctx, req)
}

// Shutdown makes Submit reject jobs with [wproto.ErrClosed], lets those that it has accepted finish, and then runs
// OnShutdown and returns its error. If ctx ends first, Shutdown returns ctx's error, and all that goes on.
func (w *Worker) Shutdown(ctx context.Context) error {
	l := w.inProcess()
	l.mu.Lock()
	first := !l.closing
	l.closing = true
	l.mu.Unlock()
	if first {
		go func() {
			l.active.Wait()
			l.shutdownErr = w.shutDown()
			close(l.closed)
		}()
	}
	select {
	case <-l.closed:
		return l.shutdownErr
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *local) submit(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := checkLocal(&req); err != nil {
		return nil, err
	}
	parent, refusal := l.register(ctx)
	if refusal != nil {
		return nil, refusal
	}
	j := newLocalJob(ctx, l, parent, req)
	if j.req.Depth > maxDepth {
		refusal = wire.Errorf(protocol.CodeTooLarge, "jobs are nested deeper than the limit of %d", maxDepth)
	} else {
		refusal = l.admit(j)
	}
	if refusal != nil {
		j.cancel()
		l.active.Done()
		return nil, cmp.Or(ctx.Err(), error(refusal))
	}
	l.slots.enter(&j.claim, j.parentClaim())
	go j.run()
	return j.Job(), nil
}

func checkLocal(req *wproto.Request) *wproto.Error {
	switch {
	case wire.WantsOutput(req):
		return wire.Errorf(protocol.CodeUnavailable, "a job in its caller's process has no output of its own")
	case req.Pool != "":
		return wire.Errorf(protocol.CodeUnavailable, "no pool is named %q: a worker in its caller's process has none", req.Pool)
	}
	return wire.CheckRequest(req, protocol.Limits{}.OrDefault())
}

// register counts a job as active, unless it comes too late, and returns the job that it is nested within, or nil.
func (l *local) register(ctx context.Context) (*localJob, *wproto.Error) {
	parent, _ := ctx.Value(l).(*localJob)
	l.mu.Lock()
	defer l.mu.Unlock()
	if parent != nil && parent.returned {
		parent = nil
	}
	if l.closing && parent == nil { // an accepted job may need its children to finish
		return nil, wire.Errorf(protocol.CodeClosed, "the worker is shut down")
	}
	l.active.Add(1)
	return parent, nil
}

// admit waits for OnStart, and for room in the queue.
func (l *local) admit(j *localJob) *wproto.Error {
	l.starting.Do(func() {
		l.active.Go(func() {
			defer close(l.ready)
			_, l.startErr = l.worker.start(wproto.Payload{})
		})
	})
	if err := j.await(l.ready); err != nil {
		return err
	}
	if l.startErr != nil {
		return wire.Errorf(protocol.CodeStartup, "start-up failed: %v", l.startErr)
	}
	if err := l.retired.Load(); err != nil {
		return err
	}
	select {
	case j.room <- struct{}{}:
		return nil
	default:
	}
	if j.req.NoWait || j.req.Depth > 0 {
		return wire.Errorf(protocol.CodeQueueFull, "the queue is full, at its limit of %d jobs", queueLimit)
	}
	select {
	case j.room <- struct{}{}:
		return nil
	case <-j.overdue:
		return j.waitedTooLong()
	case <-j.base.Done():
		return notStarted(verdict(j.base))
	}
}

// nested is the runner for the children of a job in its caller's process.
type nested struct{ parent *localJob }

func (n nested) Submit(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	parent := n.parent
	if parent.ctx.Err() != nil {
		return nil, notStarted(wire.Errorf(protocol.CodeCancelled, "job cancelled: its parent has ended, or is being stopped"))
	}
	ctx = context.WithValue(ctx, parent.local, parent)
	var cancel context.CancelFunc
	if deadline, ok := parent.ctx.Deadline(); ok {
		ctx, cancel = context.WithDeadline(ctx, deadline)
	} else {
		ctx, cancel = context.WithCancel(ctx)
	}
	job, err := parent.local.submit(ctx, req)
	if err != nil {
		cancel()
		return nil, err
	}
	unwatch := context.AfterFunc(parent.ctx, job.Cancel)
	job.OnDone(func() {
		unwatch()
		cancel()
	})
	return job, nil
}
