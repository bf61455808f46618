package worker

import (
	"context"
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/conn"
	"github.com/wproto/wproto/internal/runner"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// localKey finds the job that a context belongs to. With a *local as the key, it finds the nearest job of that worker.
type localKey struct{}

// localJob is a job that runs in its caller's process.
type localJob struct {
	runner.Driver
	local  *local
	req    wproto.Request
	parent *localJob // the active job of the same worker whose context it was submitted with, or nil
	claim  claim
	room   chan struct{} // the queue that it counts against

	base     context.Context // its caller's, which Cancel ends too
	cancel   context.CancelFunc
	ctx      context.Context  // the handler's: base with the time limit; set when it starts
	overdue  <-chan time.Time // nil without a QueueTimeout
	ahead    chan struct{}    // holds a token for each item that its reader has yet to take
	stopped  chan struct{}    // closed once it is certainly not running
	forced   chan struct{}    // closed once the grace after Cancel has passed
	forcing  sync.Once
	released sync.Once // its parent no longer waits for it
	returned bool      // it is no longer active; guarded by local.mu
}

// How long a job that was asked to stop can run on before it gets its outcome, as on a pool.
const (
	cancelGrace  = 2 * time.Second  // after Job.Cancel
	abandonGrace = 30 * time.Second // after its caller's context was cancelled
)

// maxDepth is how deep jobs can nest, as on a default pool.
const maxDepth = 8

func newLocalJob(ctx context.Context, l *local, parent *localJob, req wproto.Request) *localJob {
	j := &localJob{
		local: l, parent: parent, req: req, room: l.room,
		ahead: make(chan struct{}, 64), stopped: make(chan struct{}), forced: make(chan struct{}),
	}
	j.req.Params = wire.Inline(req.Params) // the handler may keep or change its bytes
	if j.parent != nil {
		j.req.Depth = j.parent.req.Depth + 1
	}
	if j.req.Depth > 0 {
		j.room = l.nestedRoom
	}
	j.claim = claim{depth: j.req.Depth, turn: make(chan struct{}, 1)}
	if req.QueueTimeout > 0 {
		j.overdue = time.After(req.QueueTimeout)
	}
	j.base, j.cancel = context.WithCancel(context.WithValue(context.WithValue(ctx, localKey{}, j), l, j))
	j.Init(l.lastID.Add(1), time.Now(), j)
	return j
}

func (j *localJob) parentClaim() *claim {
	if j.parent == nil {
		return nil
	}
	return &j.parent.claim
}

// await waits for a step towards the job's start, or returns why the job will not start.
func (j *localJob) await(step <-chan struct{}) *wproto.Error {
	select {
	case <-step: // a job that need not wait is never too late
	default:
		select {
		case <-step:
		case <-j.overdue:
			return j.waitedTooLong()
		case <-j.base.Done():
		}
	}
	if j.base.Err() != nil {
		return notStarted(verdict(j.base))
	}
	return nil
}

func (j *localJob) waitedTooLong() *wproto.Error {
	return notStarted(wire.Errorf(protocol.CodeTimeout, "job timed out: it did not start within its limit of %v", j.req.QueueTimeout))
}

func notStarted(e *wproto.Error) *wproto.Error {
	e.NotStarted = true
	return e
}

// verdict returns the error of a job whose context has ended.
func verdict(ctx context.Context) *wproto.Error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return wire.Errorf(protocol.CodeTimeout, "job timed out: %v", context.Cause(ctx))
	}
	return wire.Errorf(protocol.CodeCancelled, "job cancelled: %v", context.Cause(ctx))
}

// run is the job's goroutine.
func (j *localJob) run() {
	outcome := wproto.Outcome{Error: wire.Errorf(protocol.CodeCrashed, "job crashed: %v", conn.ErrGoexit)}
	defer func() { j.end(outcome) }()

	refusal := j.await(j.claim.turn)
	<-j.room
	if refusal == nil {
		refusal = j.local.retired.Load()
	}
	if refusal != nil {
		outcome.Error = refusal
		return
	}
	outcome = j.handle()
}

func (j *localJob) handle() wproto.Outcome {
	j.ctx = j.base
	if limit := j.req.Timeout; limit > 0 {
		var stop context.CancelFunc
		j.ctx, stop = context.WithTimeoutCause(j.base, limit, wire.Errorf(protocol.CodeTimeout, "it ran past its limit of %v", limit))
		defer stop()
	}
	j.Start(os.Getpid(), time.Now())
	if j.req.Watch {
		j.Push(wproto.Update{Kind: wproto.StartUpdate, PID: os.Getpid()}, 0, nil)
	}
	unwatch := context.AfterFunc(j.ctx, j.giveUp)
	defer unwatch()

	outcome, spoiled := j.local.worker.run(j.ctx, &j.req)
	if spoiled != nil {
		reportSpoiled(spoiled)
		j.local.retired.CompareAndSwap(nil, wire.Errorf(protocol.CodeNoWorker, "the worker has retired: its after-job hook failed: %v", spoiled))
	}
	if errors.Is(j.ctx.Err(), context.DeadlineExceeded) {
		return wproto.Outcome{Error: verdict(j.ctx)}
	}
	if over := overLimit(wire.Message{Reply: true, Payload: outcome.Result}); over != nil {
		return wproto.Outcome{Error: over}
	}
	return outcome
}

func overLimit(m wire.Message) *wproto.Error { return m.Check(protocol.Limits{}.OrDefault()) }

// giveUp answers for a job whose context has ended, unless it stops within its grace and its time limit.
func (j *localJob) giveUp() {
	grace := abandonGrace
	if deadline, ok := j.ctx.Deadline(); ok {
		grace = min(grace, time.Until(deadline))
	}
	select {
	case <-j.stopped:
		return
	case <-time.After(grace):
	case <-j.forced:
	}
	j.answer(wproto.Outcome{Error: verdict(j.ctx)})
}

// answer gives the job its outcome. Only the first call counts.
func (j *localJob) answer(outcome wproto.Outcome) {
	j.releaseParent()
	j.Linger(j.stopped)
	j.Finish(outcome, time.Now())
}

// end follows the handler's return, or takes its place.
func (j *localJob) end(outcome wproto.Outcome) {
	l := j.local
	j.cancel()
	j.releaseParent()
	l.slots.leave(&j.claim)
	close(j.stopped)
	j.answer(outcome)

	l.mu.Lock()
	j.returned = true
	l.mu.Unlock()
	l.active.Done()
}

func (j *localJob) releaseParent() {
	if j.parent != nil {
		j.released.Do(func() { j.local.slots.endChild(&j.parent.claim) })
	}
}

// Cancel implements job.Controller.
func (j *localJob) Cancel() {
	j.cancel()
	j.forcing.Do(func() { time.AfterFunc(cancelGrace, func() { close(j.forced) }) })
}

// Signal implements job.Controller.
func (j *localJob) Signal(syscall.Signal) error {
	if j.Job().Status() != wproto.Running {
		return wproto.ErrNotRunning
	}
	return wproto.ErrShared
}

// Assist implements job.Controller.
func (*localJob) Assist() {}

// Release implements job.Meter.
func (j *localJob) Release(int) { <-j.ahead }

// pushItem waits while the reader is behind. Meanwhile another job can run in this one's place.
func (j *localJob) pushItem(u wproto.Update) error {
	if over := overLimit(wire.Update(wire.IntID(1), u)); over != nil {
		return over
	}
	select {
	case j.ahead <- struct{}{}:
		j.Push(u, 0, j)
		return nil
	default:
	}
	j.local.slots.leave(&j.claim)
	var err error
	select {
	case j.ahead <- struct{}{}:
		j.Push(u, 0, j)
	case <-j.ctx.Done():
		err = failure(j.ctx, j.ctx.Err())
	}
	j.local.slots.reenter(&j.claim)
	<-j.claim.turn // even a handler that is to stop needs its slot
	return err
}

type localHost struct{ job *localJob }

func (localHost) Limits() protocol.Limits { return protocol.Limits{}.OrDefault() }
func (localHost) LogLevel() string        { return "trace" }

func (h localHost) Push(u wproto.Update) error {
	switch {
	case u.Kind == wproto.LogUpdate && !h.job.req.Logs:
		return conn.ErrUnwanted
	case u.Kind == wproto.ItemUpdate:
		return h.job.pushItem(u)
	}
	h.job.Push(u, 0, nil)
	return nil
}
