package spawner

import (
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/conn"
	"github.com/wproto/wproto/internal/proc"
	"github.com/wproto/wproto/internal/runner"
	"github.com/wproto/wproto/internal/sched"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// handle is the part of a job that its caller keeps. It is the job's job.Controller.
type handle struct {
	runner.Driver
	pool  *Pool
	task  *task // guarded by the pool's lock; nil once the scheduler is done with the job
	quick link  // that its reply should soon come from; set before Submit returns

	// The pool's lock guards these until the job has completed.
	link  link // that it was last sent to
	sends int
}

// task is the part of a job that only the pool needs. Tasks are reused, which spares the collector work.
type task struct {
	// These are fixed once it is submitted.
	*handle
	req      wproto.Request
	deadline time.Time       // of the caller's context
	command  *wproto.Command // if it is one
	unwatch  func() bool     // stops watching that context

	// The pool's lock guards the rest.
	sched      sched.Job
	queueTimer *time.Timer
	admitted   chan *wproto.Error // tells a caller that found the queue full whether the job got in
	worker     *worker            // that it last began on
	stopped    chan struct{}      // set if it outlives its outcome
}

var spareTasks = sync.Pool{New: func() any { return new(task) }}

// release follows the last that the scheduler has to say of t.
func (t *task) release() {
	if t.unwatch != nil {
		t.unwatch()
	}
	if t.queueTimer != nil {
		t.queueTimer.Stop()
	}
	if t.stopped != nil {
		close(t.stopped)
	}
	*t = task{}
	spareTasks.Put(t)
}

// outgoing returns the request as the worker is to see it, with the time that it really has.
func (t *task) outgoing() *wproto.Request {
	if t.deadline.IsZero() {
		return &t.req
	}
	req := t.req
	if left := max(time.Until(t.deadline), 1); req.Timeout == 0 || left < req.Timeout {
		req.Timeout = left
	}
	return &req
}

func (t *task) logFields(pid int) []any {
	return jobFields(pid, &conn.Labels{Job: &t.Driver, Method: t.req.Method, Name: t.req.Name, Tag: t.req.Tag})
}

func (h *handle) Cancel() { h.stop(wire.Errorf(protocol.CodeCancelled, "job cancelled"), sched.Firmly) }

func (h *handle) stop(verdict *wproto.Error, how sched.Manner) {
	h.pool.lock()
	defer h.pool.unlock()
	if h.task != nil {
		h.pool.sched.Cancel(&h.task.sched, verdict, how)
	}
}

// expire is called once the job's limit on waiting has passed.
func (h *handle) expire() {
	h.pool.lock()
	defer h.pool.unlock()
	if h.task != nil {
		h.pool.sched.Expire(&h.task.sched)
	}
}

func (h *handle) Assist() {
	if h.quick != nil {
		h.quick.poll(h.Finished)
	}
}

// Private reports whether a job that has finished is known only to whoever submitted it to r. A request that was sent
// twice, or answered before it was read, may still be being written.
func (h *handle) Private(r wproto.Runner) bool {
	pool, ok := r.(*Pool)
	outcome, _ := h.Outcome()
	return ok && pool == h.pool && pool.cfg.OnEvent == nil && outcome.Error == nil && h.sends == 1 && h.link.written()
}

func (h *handle) Signal(sig syscall.Signal) error {
	const lastSignal = 64
	if proc.ChildrenIgnore(sig) {
		return fmt.Errorf("this program ignores signal %d, and so do the processes that it starts", sig)
	}
	if sig < 0 || sig > lastSignal {
		return fmt.Errorf("cannot send signal %d: %w", sig, syscall.EINVAL)
	}
	answer := make(chan error, 1)
	h.pool.lock()
	if h.task == nil || !sched.Harmless(sig) && h.task.awaitsForkLocked() {
		answer <- wproto.ErrNotRunning
	} else {
		h.pool.sched.Signal(&h.task.sched, sig, answer)
	}
	h.pool.unlock()

	err := <-answer
	if errors.Is(err, syscall.ESRCH) {
		return wproto.ErrNotRunning
	}
	if err == nil || errors.Is(err, wproto.ErrNotRunning) || errors.Is(err, wproto.ErrShared) {
		return err
	}
	return fmt.Errorf("cannot send signal %d: %w", sig, err)
}

// awaitsForkLocked reports whether the job is to have a process of its own, which does not exist yet.
func (t *task) awaitsForkLocked() bool {
	return t.worker != nil && t.worker.forks && t.Job().PID() == t.worker.PID
}
