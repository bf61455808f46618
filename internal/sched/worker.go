package sched

import (
	"cmp"
	"slices"
	"syscall"
	"time"

	"github.com/wproto/wproto"
)

// WorkerState is where a worker is in its life. It only ever rises.
type WorkerState uint8

// The states of a worker.
const (
	Starting WorkerState = iota
	Serving
	Draining // it gets no more jobs
	Leaving  // it has none, and its input is closed
	Gone
)

// Traits are fixed when a worker is ready.
type Traits struct {
	PID       int
	Slots     int
	Room      int  // bytes that may be sent ahead; 0 without tickets
	Alone     bool // a job with output of its own must have the worker to itself
	Relays    bool // its jobs run elsewhere, out of a signal's reach
	FirstID   uint64
	IsCommand bool // it is no worker, but one command; the scheduler sets this
}

// excludes reports whether j must have such a worker to itself.
func (t *Traits) excludes(j *Job) bool { return t.Alone && j.Output || j.Command || j.strikes > 0 }

// Worker is the scheduler's record of a worker, or of a running command.
type Worker struct {
	Owner any
	Traits

	state   WorkerState
	gen     *Generation
	node    node[Worker] // in the list of the idle, or of those with a free slot
	counted census       // its part of the scheduler's
	wakeAt  Time         // when Tick is due, if it is

	work
	life
	stopSteps
}

// work is what a worker has been sent.
type work struct {
	jobs         []*Job // unanswered and not taken back, in the order of their ids
	running      int    // how many of them, from the first, have begun
	waiting      int    // how many of those are Waiting
	bytes        int
	load         time.Duration // how long they should take
	sent         uint64        // jobs so far
	sentAtRecall uint64        // what that was at the last recall
	served       int           // jobs answered

	busySince Time // its last reply, or when it got a job while idle
	repliedAt Time
	woken     bool // it has not replied since it was idle

	recalling bool // TakeBack has yet to be answered
	owed      int  // replies to jobs that were taken back; no ticket is issued meanwhile
	owedBy    Time // when it is given up on, if it has no job and still owes some
}

// life is what makes a worker due for replacement.
type life struct {
	born       Time
	stale      bool // a replacement is wanted
	staleAfter int  // jobs
	staleAt    Time
	maxJobs    int
	weighedAt  Time
}

// stopSteps are those that stop a worker, or one of its jobs.
type stopSteps struct {
	unasked    []uint64 // the jobs that are Stopping, and have yet to be told
	orders     []order  // signals that wait for the end of a recall
	paused     bool
	nextSignal syscall.Signal // 0 until it is being stopped
	signalAt   Time
	readBy     Time          // after a suspension of the host, when what it wrote meanwhile must have been read
	killedFor  string        // why the host killed it outright
	exit       *wproto.Error // how its process ended, once it has
}

// State returns where w is in its life.
func (w *Worker) State() WorkerState { return w.state }

// Generation returns what w was started from.
func (w *Worker) Generation() *Generation { return w.gen }

// Born returns when w became ready.
func (w *Worker) Born() Time { return w.born }

// Served returns how many jobs w has answered.
func (w *Worker) Served() int { return w.served }

// Jobs returns w's running jobs, and how many more it has been sent.
func (w *Worker) Jobs() (running []*Job, ahead int) {
	return w.jobs[:w.running], len(w.jobs) - w.running
}

// Job returns the job with that wire id, or nil.
func (w *Worker) Job(id uint64) *Job {
	i, found := w.find(id)
	if !found {
		return nil
	}
	return w.jobs[i]
}

func (w *Worker) find(id uint64) (int, bool) {
	if len(w.jobs) > 0 && w.jobs[0].id == id {
		return 0, true
	}
	return slices.BinarySearchFunc(w.jobs, id, func(j *Job, id uint64) int { return cmp.Compare(j.id, id) })
}

// remove takes the job at index i off w. Near either end, that is cheap.
func (w *Worker) remove(i int) *Job {
	j := w.jobs[i]
	if i >= len(w.jobs)/2 {
		w.jobs = slices.Delete(w.jobs, i, i+1)
	} else {
		copy(w.jobs[1:], w.jobs[:i])
		w.jobs[0] = nil
		w.jobs = w.jobs[1:]
	}
	if i < w.running {
		w.running--
	}
	if j.state == Waiting {
		w.waiting--
	}
	w.bytes -= j.Size
	w.load -= j.cost
	j.worker = nil
	return j
}

// open reports whether w can be sent jobs.
func (w *Worker) open() bool {
	return w.state == Serving && !w.recalling && w.owed == 0 && !w.paused && w.served+len(w.jobs) < w.maxJobs &&
		(len(w.jobs) == 0 || !w.excludes(w.jobs[0]))
}

// mayHoldTickets reports whether a recall could find anything.
func (w *Worker) mayHoldTickets() bool {
	return w.Room > 0 && len(w.jobs) > 0 && w.sent > w.sentAtRecall
}

// census counts workers, so that no decision about a job has to look at them all.
type census struct {
	starting   int
	serving    int
	fresh      int // starting or serving, and not stale
	busy       int // a job runs, and does not wait; these count toward the pool's size, even on their way out
	waiting    int // a job waits
	allWaiting int // serving, and all its jobs wait
	parents    int // all its jobs wait, and for nested jobs
}

func (w *Worker) census() census {
	busy := min(len(w.jobs), w.Slots) > w.waiting
	stalled := w.state == Serving && w.waiting > 0 && !busy
	return census{
		starting:   one(w.state == Starting && !w.IsCommand),
		serving:    one(w.state == Serving),
		fresh:      one(w.state <= Serving && !w.stale),
		busy:       one(busy),
		waiting:    one(w.waiting > 0),
		allWaiting: one(stalled),
		parents:    one(stalled && len(w.jobs[0].children) > 0),
	}
}

func one(b bool) int {
	if b {
		return 1
	}
	return 0
}

func (c *census) add(other census, sign int) {
	c.starting += sign * other.starting
	c.serving += sign * other.serving
	c.fresh += sign * other.fresh
	c.busy += sign * other.busy
	c.waiting += sign * other.waiting
	c.allWaiting += sign * other.allWaiting
	c.parents += sign * other.parents
}

// recount brings the census and the lists up to date. It follows every change to w.
func (s *Scheduler) recount(w *Worker) {
	if now := w.census(); now != w.counted {
		s.count.add(w.counted, -1)
		s.count.add(now, 1)
		w.counted = now
	}
	w.node.leave()
	switch {
	case len(w.jobs) >= w.Slots || !w.open():
	case len(w.jobs) == 0:
		s.idle.pushFront(&w.node)
	default:
		s.roomy.pushBack(&w.node)
	}
}

// wake has w ticked no later than at. A timer that is early is left alone, so a busy worker rarely touches it.
func (s *Scheduler) wake(w *Worker, at Time) {
	if w.wakeAt == 0 || at < w.wakeAt {
		w.wakeAt = at
		s.do.Wake(w, at)
	}
}

// dueOrWake reports whether the time at has come, and otherwise has w ticked then.
func (s *Scheduler) dueOrWake(w *Worker, at Time) bool {
	if at > s.now {
		s.wake(w, at)
		return false
	}
	return at != 0
}

// later returns t+d, or the last time that there is.
func later(t Time, d time.Duration) Time { return t + min(d, 1<<63-1-t) }
