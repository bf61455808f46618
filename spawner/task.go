package spawner

import (
	"time"

	"github.com/wproto/wproto"
)

// task is the scheduler's record of a job.
type task struct {
	wproto.Driver
	s        *scheduler
	req      wproto.Request
	size     int         // on the wire
	deadline time.Time   // of the caller's context
	unwatch  func() bool // stops watching that context

	// The rest is guarded by the scheduler's lock.
	line       *queue // that it waits in, if any
	prev, next *task
	admitted   chan struct{} // closed when a task that found the queue full leaves the blocked line
	refusal    error         // what Submit returns then

	member  *member // that it was sent to, if any
	wireID  uint64
	since   time.Time // when it was sent ahead, or when it started
	running bool
	strikes int // deaths at which it was next to start

	verdict *wproto.Error // why the host is stopping it
	killAt  time.Time     // when signals follow
	done    bool          // it has its outcome, though it may still be running
}

// Cancel implements wproto.Controller.
func (t *task) Cancel() { t.s.cancel(t, cancelled("job cancelled"), t.s.cfg.Grace) }

// outgoing returns the request as the worker is to see it, with the time that it really has.
func (t *task) outgoing() *wproto.Request {
	if t.deadline.IsZero() {
		return &t.req
	}
	req := t.req
	if left := max(t.deadline.Sub(t.s.now), 1); req.Timeout == 0 || left < req.Timeout {
		req.Timeout = left
	}
	return &req
}

// queue is a line of tasks, any of which can leave in constant time.
type queue struct {
	head, tail *task
	len        int
}

func (q *queue) pushBack(t *task)  { q.insert(t, q.tail, nil) }
func (q *queue) pushFront(t *task) { q.insert(t, nil, q.head) }

func (q *queue) insert(t, prev, next *task) {
	t.line, t.prev, t.next = q, prev, next
	*q.after(prev), *q.before(next) = t, t
	q.len++
}

func (q *queue) remove(t *task) *task {
	*q.after(t.prev), *q.before(t.next) = t.next, t.prev
	t.line, t.prev, t.next = nil, nil, nil
	q.len--
	return t
}

func (q *queue) after(t *task) **task {
	if t == nil {
		return &q.head
	}
	return &t.next
}

func (q *queue) before(t *task) **task {
	if t == nil {
		return &q.tail
	}
	return &t.prev
}
