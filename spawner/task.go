package spawner

import (
	"sync"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/conn"
	"github.com/wproto/wproto/internal/runner"
)

// handle is the part of a job that its caller keeps.
type handle struct {
	runner.Driver
	s    *scheduler
	task *task   // guarded by the scheduler's lock; nil once the scheduler is done with the job
	lone process // the quick worker that has this job and no other to wait for; set before Submit returns
}

// Cancel implements job.Controller.
func (h *handle) Cancel() { h.s.cancel(h, cancelled("job cancelled"), firmly) }

// Assist implements job.Controller.
func (h *handle) Assist() {
	if h.lone != nil {
		h.lone.poll(func() bool { _, done := h.Job().Outcome(); return done }, 2*quick)
	}
}

// Private reports whether the job and its request are known only to whoever submitted it to r.
func (h *handle) Private(r wproto.Runner) bool {
	pool, ok := r.(*Pool)
	return ok && pool.s == h.s && h.s.cfg.OnEvent == nil
}

// task is the scheduler's record of a job, guarded by its lock. Tasks are reused, which spares the collector a third
// of its work.
type task struct {
	*handle
	req        wproto.Request
	size       int           // on the wire
	deadline   time.Time     // of the caller's context
	arrival    time.Duration // after the scheduler's epoch; a queued job's bytes are rationed
	queueTimer *time.Timer
	unwatch    func() bool // stops watching that context

	command  *wproto.Command // if it is one
	nested   *nestedJob      // if its parent is on this pool
	children map[*nestedJob]struct{}

	line       *queue // that it waits in, if any
	prev, next *task
	admitted   chan error // tells a caller that found the queue full whether the task got in

	member  *member // that it was sent to, if any
	wireID  uint64
	since   time.Time // when it was sent ahead, or when it started
	yieldAt time.Time // set while it waits for its reader

	verdict *wproto.Error // why the host is stopping it
	killAt  time.Time     // when signals follow
	stopped chan struct{} // set if it outlives its outcome

	strikes  uint8 // deaths at which it was next to start
	returns  uint8 // times that it had a slot and did not start
	output   bool  // its output is its own
	waiting  bool  // it has given up its slot
	running  bool
	timedOut bool
	slow     bool // it has been warned of
	done     bool // it has its outcome, though it may still be running
}

var spareTasks = sync.Pool{New: func() any { return new(task) }}

// outgoing returns the request as the worker is to see it, with the time that it really has.
func (t *task) outgoing(now time.Time) *wproto.Request {
	if t.deadline.IsZero() && t.req.QueueTimeout == 0 {
		return &t.req
	}
	req := t.req
	if req.QueueTimeout = 0; t.deadline.IsZero() {
		return &req
	}
	if left := max(t.deadline.Sub(now), 1); req.Timeout == 0 || left < req.Timeout {
		req.Timeout = left
	}
	return &req
}

func (t *task) submitted() time.Time { return t.s.epoch.Add(t.arrival) }

func (t *task) logFields(pid int) []any {
	return jobFields(pid, &conn.Labels{Job: &t.Driver, Method: t.req.Method, Name: t.req.Name, Tag: t.req.Tag})
}
