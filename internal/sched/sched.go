// Package sched decides which job runs where, and when a worker starts or stops. It does no I/O, and has no clock, lock
// or goroutine.
//
// Its owner sets the time with [Scheduler.SetTime], reports one or more events through the other methods, and then calls
// [Scheduler.Decide]. The scheduler answers through [Actions]. Nothing here is safe for concurrent use.
package sched

import (
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// Time is the time since the owner's epoch. Zero means never.
type Time = time.Duration

// Config holds a pool's settings, with the defaults filled in. Package spawner explains most of them.
type Config struct {
	Workers, StartWorkers, MinWorkers int
	Queue, MaxWaiting, MaxDepth       int
	RecycleJobs                       int
	RecycleAge, IdleTimeout, Grace    time.Duration

	WatchMemory bool // busy workers are weighed
	CPUs        int
	Rand        *rand.Rand
}

// Actions is what a scheduler asks of its owner. No method may block, or call the scheduler.
type Actions interface {
	JobActions
	WorkerActions

	// Wake asks for Tick(w) at that time, in place of any that was asked for earlier. For a nil w it asks for Decide.
	Wake(w *Worker, at Time)
	// Closing says, once, that no worker is wanted any more, and Closed that the last has gone.
	Closing()
	Closed()
}

// JobActions tell what becomes of a job.
type JobActions interface {
	// Admit ends the wait of a blocked job: it is queued, or refused.
	Admit(j *Job, refusal *wproto.Error)
	// Begin says that j has a slot on w, and Unbegin that it turned out not to have started there.
	Begin(j *Job, w *Worker)
	Unbegin(j *Job)
	SetPaused(j *Job, paused bool)
	// Slow comes once, when a job has run for SlowAfter.
	Slow(j *Job, w *Worker)
	// Stopping says that j is being stopped, and should wait for nothing past the deadline.
	Stopping(j *Job, deadline Time)
	StopChild(c *Child, how Manner)
	// Finish gives an accepted job its one outcome. After a timeout that comes before the job is Done.
	Finish(j *Job, outcome wproto.Outcome)
	// Release is the last that is heard of any job.
	Release(j *Job)
}

// WorkerActions are carried out in the order that they come in, for each worker.
type WorkerActions interface {
	// Start is answered by Ready or FailedToStart.
	Start(w *Worker)
	// Run starts the command j as w. It is answered by Ready, if the process starts, and by CommandEnded.
	Run(w *Worker, j *Job)
	// Send writes a job's ticket and then its request.
	Send(w *Worker, j *Job, id uint64)
	// TakeBack empties the ticket pipe, and is answered by TookBack. No Send or Signal for w comes in between.
	TakeBack(w *Worker)
	Cancel(w *Worker, id uint64)
	// Signal sends sig. If asker is not nil, it is what was given to Scheduler.Signal, and gets the result.
	Signal(w *Worker, sig syscall.Signal, asker any)
	// Refuse answers an asker without sending a signal.
	Refuse(asker any, why error)
	// Weigh is answered by OverMemory, or not at all.
	Weigh(w *Worker)
	CloseInput(w *Worker)
	// Gone is the last action for any worker.
	Gone(w *Worker, end End)
}

// phase is how far a pool is from taking every job.
type phase struct {
	closing bool // only nested jobs are accepted
	drained bool // and only they may start
	ending  bool // the workers stop once no job is active
	aborted bool // no job is accepted or started
}

// Scheduler is the state of one pool.
type Scheduler struct {
	cfg Config
	do  Actions
	now Time
	phase

	queue   queue     // accepted, and waiting for a worker
	blocked list[Job] // waiting for room in the queue
	active  int       // accepted, and without an outcome
	jobs    uint64    // submitted so far

	placement
	fleet
}

// New returns a scheduler with no workers. It starts none before the first call of Start.
func New(cfg Config, actions Actions) *Scheduler {
	s := &Scheduler{cfg: cfg, do: actions, now: 1}
	s.size = cfg.Workers
	s.paces = map[string]*pace{}
	return s
}

// SetTime sets the time of the events that follow. It never moves back.
func (s *Scheduler) SetTime(now Time) { s.now = max(s.now, now) }

// Now returns the scheduler's time.
func (s *Scheduler) Now() Time { return s.now }

// Decide draws the consequences of the events since its last call: jobs go to workers, and workers start and stop.
func (s *Scheduler) Decide() {
	s.dispatch()
	for s.admitBlocked() {
		s.dispatch()
	}
	s.replier = nil
	s.maintain()
}

// Queued returns how many accepted jobs have been sent to no worker.
func (s *Scheduler) Queued() int { return s.queue.len }

// Refusal returns why jobs that are not nested are rejected now, or nil.
func (s *Scheduler) Refusal() *wproto.Error {
	if s.closing {
		return ClosedError()
	}
	return s.broken
}

// IsClosing reports whether Shutdown, Drain or Abort has been called.
func (s *Scheduler) IsClosing() bool { return s.closing }

// Shutdown refuses new jobs. The workers stop once the accepted ones are done.
func (s *Scheduler) Shutdown() {
	s.closing, s.ending = true, true
	s.refuseBlocked(ClosedError())
}

// Drain refuses new jobs, and rejects those that have not started. Nested jobs go on.
func (s *Scheduler) Drain() {
	s.closing, s.drained = true, true
	s.refuseBlocked(ClosedError())
	s.dropQueued(ClosedError(), func(j *Job) bool { return j.Depth == 0 })
	for _, w := range s.workers {
		s.Recall(w)
	}
}

// Abort is Shutdown, and ends every job.
func (s *Scheduler) Abort() {
	s.Shutdown()
	s.aborted = true
	s.dropQueued(ClosedError(), func(*Job) bool { return true })
	verdict := wire.Errorf(protocol.CodeCancelled, "job cancelled: the pool was closed")
	for _, w := range s.workers {
		s.retire(w)
		for _, j := range slices.Clone(w.jobs) {
			s.Cancel(j, verdict, Firmly)
		}
	}
}

// ClosedError returns the error of a job that a closed pool turns away.
func ClosedError() *wproto.Error { return wire.Errorf(protocol.CodeClosed, "the pool is closed") }

// jitter takes up to a fraction off a limit, so that workers that started together do not reach it together.
func jitter[T int | time.Duration](r *rand.Rand, limit T, fraction int) T {
	return limit - T(r.Int64N(int64(limit)/int64(fraction)+1))
}
