package sched

import (
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// briefStall is how long a job can wait for its reader and keep its slot. The fastest readers also fall behind.
const briefStall = 10 * time.Millisecond

// Child is a nested job, on any pool, as its parent's scheduler knows it.
type Child struct {
	Owner any

	parent *Job // nil until it is adopted, and once that is Done
	ended  bool
}

// Nest reports that the job with that id on w asks for a child. It returns the job, or why it may not have one.
func (s *Scheduler) Nest(w *Worker, id uint64) (*Job, *wproto.Error) {
	parent := w.Job(id)
	switch {
	case parent == nil:
		return nil, wire.Errorf(protocol.CodeUnavailable, "meta.parent does not name a running job")
	case parent.state == Stopping:
		return nil, notStarted(wire.Errorf(protocol.CodeCancelled, "job cancelled: its parent is being stopped"))
	case parent.Depth >= s.cfg.MaxDepth:
		return nil, wire.Errorf(protocol.CodeTooLarge, "jobs are nested deeper than the limit of %d", s.cfg.MaxDepth)
	case w.waiting == 0 && s.count.waiting >= s.cfg.MaxWaiting:
		return nil, wire.Errorf(protocol.CodeQueueFull, "the limit of %d workers that wait for nested jobs is reached", s.cfg.MaxWaiting)
	}
	parent.waited = true
	return parent, nil
}

// Adopt makes parent wait for c, or has c stopped if parent is nil or ending. For a child on the same pool it shares a
// Decide with the child's Submit, so that the slot passes between the two and no third job slips in.
func (s *Scheduler) Adopt(parent *Job, c *Child) {
	switch {
	case c.ended:
	case parent == nil || parent.state >= Stopping:
		s.do.StopChild(c, Firmly)
	default:
		if parent.children == nil {
			parent.children = map[*Child]struct{}{}
		}
		parent.children[c] = struct{}{}
		c.parent = parent
		s.reviewWaiting(parent)
	}
}

// ChildEnded reports that c has its outcome. It can come more than once.
func (s *Scheduler) ChildEnded(c *Child) {
	parent := c.parent
	c.ended, c.parent = true, nil
	if parent != nil {
		delete(parent.children, c)
		s.reviewWaiting(parent)
	}
}

func (s *Scheduler) stopChildren(j *Job, how Manner) {
	for c := range j.children {
		s.do.StopChild(c, how)
	}
}

// Stalled reports whether the job with that id on w waits for its reader.
func (s *Scheduler) Stalled(w *Worker, id uint64, stalled bool) {
	j := w.Job(id)
	if j == nil {
		return
	}
	if !stalled {
		j.yieldAt = 0
	} else if j.yieldAt == 0 {
		j.yieldAt = s.now + briefStall
	}
	s.reviewWaiting(j)
}

// reviewWaiting frees the slot of a job that waits on the host, or takes it again. The job keeps its process.
func (s *Scheduler) reviewWaiting(j *Job) {
	w := j.worker
	if w == nil {
		return
	}
	waits := len(j.children) > 0 || s.dueOrWake(w, j.yieldAt)
	switch {
	case waits && j.state == Running:
		j.state, j.waited = Waiting, true
		j.pace.time = horizon // so nothing is sent behind the next of its kind
		w.waiting++
		if len(w.jobs) > w.Slots {
			s.Recall(w)
		}
	case !waits && j.state == Waiting:
		j.state = Running
		w.waiting--
	}
	s.recount(w)
}

// ceiling returns how many workers the pool may have now: one more for each whose jobs all wait, and one for a job that
// has been overtaken. Once jobs nest, half of the allowance for waiting is kept for the nested ones, so that a long queue
// of parents cannot use it up.
func (s *Scheduler) ceiling() int {
	allowance := s.cfg.MaxWaiting
	if s.count.parents > 0 && s.queue.nested == 0 {
		allowance = max(allowance/2-s.size, 0)
	}
	alone := s.queue.first(aloneLane)
	return s.size + min(s.count.allWaiting, allowance) + one(alone != nil && alone.overtaken)
}
