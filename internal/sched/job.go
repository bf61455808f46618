package sched

import (
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// JobState is where a job is. docs/architecture.md draws the moves between them.
type JobState uint8

// The states of a job. From Ahead to Stopping it is on a worker.
const (
	Unsubmitted JobState = iota
	Blocked              // its caller waits for room in the queue
	Queued
	Ahead // sent to a worker that has no slot for it yet
	Running
	Waiting  // for its children or its reader; another job can run in its place
	Stopping // it has a verdict, and its worker has yet to answer
	Done
)

// mostReturns is how often a job can lose its slot before it starts. A request that takes long to read could otherwise
// be taken back for ever, on the account of other jobs.
const mostReturns = 100

// Job is the scheduler's record of a job. Its owner sets the exported fields before Submit.
type Job struct {
	Owner                 any
	Size                  int // on the wire
	Depth                 int
	Timeout, QueueTimeout time.Duration
	Deadline              Time   // of its caller
	AsChild               *Child // if its parent is on this pool
	NoWait                bool
	Output                bool // its output is its own
	Command               bool

	state     JobState
	strikes   uint8 // deaths at which it was next to start
	returns   uint8 // times that it had a slot and did not start
	overtaken bool  // it has waited long for a worker to itself, while later jobs started
	number    uint64
	submitted Time
	node      node[Job] // while it is Blocked or Queued
	pace      *pace     // of its method
	children  map[*Child]struct{}

	stay

	verdict  *wproto.Error // why the host is stopping it
	killAt   Time          // when signals follow
	timedOut bool
	finished bool // it has its outcome
}

// stay is what holds while a job is on one worker.
type stay struct {
	worker   *Worker
	id       uint64        // on the wire
	cost     time.Duration // its part of the worker's load
	sent     Time
	expected time.Duration // its wait there
	started  Time
	yieldAt  Time // set while it waits for its reader
	waited   bool // on the host, so its time says nothing of its method
	slow     bool // it has been warned of
}

// State returns where j is.
func (j *Job) State() JobState { return j.state }

// Times returns when j was submitted, and when it started, if it has.
func (j *Job) Times() (submitted, started Time) { return j.submitted, j.started }

// Submit queues or blocks a job, or releases it and returns why it is refused.
func (s *Scheduler) Submit(j *Job, method string) *wproto.Error {
	s.jobs++
	j.number, j.submitted, j.node.item, j.pace = s.jobs, s.now, j, s.paceOf(method)
	nested, full := j.Depth > 0, s.queueFull()
	if nested {
		full = s.queue.nested >= s.cfg.Queue
	}
	var refusal *wproto.Error
	switch {
	case j.verdict != nil:
		refusal = j.verdict
	case s.closing && (!nested || s.over()): // an accepted job may need its children to finish
		refusal = ClosedError()
	case s.broken != nil && !j.Command:
		refusal = s.broken
	case full && (nested || j.NoWait):
		refusal = wire.Errorf(protocol.CodeQueueFull, "the queue is full, at its limit of %d jobs", s.cfg.Queue)
	case full:
		j.state = Blocked
		s.blocked.pushBack(&j.node)
	default:
		s.accept(j)
	}
	if refusal != nil {
		s.release(j)
	}
	return refusal
}

// over reports whether the pool has run its last job.
func (s *Scheduler) over() bool { return s.aborted || s.ending && s.active == 0 }

func (s *Scheduler) queueFull() bool { return s.queue.len-s.queue.nested >= s.cfg.Queue }

func (s *Scheduler) accept(j *Job) {
	s.active++
	s.lineFor(j).pushBack(&j.node)
}

// lineFor makes j Queued, and returns the line that it is to join.
func (s *Scheduler) lineFor(j *Job) *list[Job] {
	j.state = Queued
	switch {
	case j.Command:
		return s.queue.line(j, commandLane)
	case s.newest.excludes(j):
		return s.queue.line(j, aloneLane)
	}
	return s.queue.line(j, sharedLane)
}

// admitBlocked moves callers into the queue as far as there is room, and reports whether any moved.
func (s *Scheduler) admitBlocked() (moved bool) {
	for s.blocked.len > 0 && !s.queueFull() {
		j := s.blocked.first()
		j.node.leave()
		s.accept(j)
		s.do.Admit(j, nil)
		moved = true
	}
	return moved
}

// Expire reports that a job's QueueTimeout has passed.
func (s *Scheduler) Expire(j *Job) {
	switch j.state {
	case Blocked, Queued:
		s.drop(j, waitedTooLong(j))
	case Ahead:
		s.Recall(j.worker)
	default:
	}
}

func waitedTooLong(j *Job) *wproto.Error {
	return notStarted(wire.Errorf(protocol.CodeTimeout, "job timed out: it did not start within its limit of %v", j.QueueTimeout))
}

func notStarted(verdict *wproto.Error) *wproto.Error {
	e := *verdict
	e.NotStarted = true
	return &e
}

// drop ends a job that is Blocked or Queued.
func (s *Scheduler) drop(j *Job, why *wproto.Error) {
	if j.state == Queued {
		s.queue.remove(j)
		s.end(j, wproto.Outcome{Error: why})
		return
	}
	j.node.leave()
	s.do.Admit(j, why)
	s.release(j)
}

func (s *Scheduler) refuseBlocked(why *wproto.Error) {
	for s.blocked.len > 0 {
		s.drop(s.blocked.first(), why)
	}
}

func (s *Scheduler) dropQueued(why *wproto.Error, which func(*Job) bool) {
	for _, j := range s.queue.all() {
		if which(j) {
			s.drop(j, why)
		}
	}
}

// requeue takes a job that has left its worker, and certainly did not start. loss is set if the job may be to blame for
// the loss of that worker: it then gets one more chance, on a worker of its own.
func (s *Scheduler) requeue(j *Job, loss *wproto.Error) {
	if j.started != 0 {
		j.returns++
		s.do.Unbegin(j)
	}
	if loss != nil {
		j.strikes++
	}
	j.stay = stay{}
	var why *wproto.Error
	switch {
	case s.aborted || s.drained && j.Depth == 0:
		why = ClosedError()
	case j.verdict != nil:
		why = notStarted(j.verdict)
	case j.QueueTimeout > 0 && s.now-j.submitted >= j.QueueTimeout:
		why = waitedTooLong(j)
	case j.returns > mostReturns:
		why = wire.Errorf(protocol.CodeNoWorker, "the job was taken back %d times before a worker had read it", mostReturns)
	case j.strikes > 1:
		why = new(*loss)
		why.Code, why.Message = protocol.CodeNoWorker, "two workers were lost when this job was next to start: "+loss.Message
		why.Permanent = true
	case s.broken != nil && !j.Command:
		why = s.broken
	default:
		s.lineFor(j).insertInOrder(&j.node, j.before)
		return
	}
	s.end(j, wproto.Outcome{Error: why})
}

// end takes an accepted job that is neither queued nor on a worker any more.
func (s *Scheduler) end(j *Job, outcome wproto.Outcome) {
	j.state = Done
	s.finish(j, outcome)
	s.release(j)
}

// finish gives an accepted job its outcome, unless it has one.
func (s *Scheduler) finish(j *Job, outcome wproto.Outcome) {
	if j.finished {
		return
	}
	j.finished = true
	s.active--
	if j.AsChild != nil {
		s.ChildEnded(j.AsChild)
	}
	s.do.Finish(j, outcome)
}

func (s *Scheduler) release(j *Job) {
	j.state = Done
	s.stopChildren(j, Firmly)
	for c := range j.children {
		c.parent = nil
	}
	s.do.Release(j)
}
