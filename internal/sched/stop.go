package sched

import (
	"syscall"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

const (
	// SlowAfter is when a job gets its one warning.
	SlowAfter = 30 * time.Second
	// ReadTime is how long a verdict waits for what a worker has written to be read. A tick that is later than this
	// shows that the host was suspended.
	ReadTime = 50 * time.Millisecond
	// abandonGrace is how long a job may run on after its caller has gone, or a kill waits for the other jobs on a worker.
	abandonGrace = 30 * time.Second
)

// Manner says how soon signals follow the request to stop.
type Manner uint8

// The manners.
const (
	Firmly    Manner = iota // after Config.Grace, and at once for a command
	Patiently               // after abandonGrace
)

// Cancel drops j if it has not started. Otherwise its worker is asked to stop it, and signals follow. The first verdict
// becomes its error.
func (s *Scheduler) Cancel(j *Job, verdict *wproto.Error, how Manner) {
	if j.verdict == nil {
		j.verdict = verdict
	}
	switch j.state {
	case Unsubmitted, Done:
		return
	case Blocked, Queued:
		s.drop(j, notStarted(verdict))
		return
	case Waiting:
		j.worker.waiting--
	default:
	}
	w, grace := j.worker, s.cfg.Grace
	if how == Patiently {
		grace = abandonGrace
	} else if w.IsCommand {
		grace = 0 // it cannot be asked
	}
	if at := later(s.now, grace); j.killAt == 0 || at < j.killAt {
		j.killAt = at
		s.do.Stopping(j, later(s.now, max(grace, s.cfg.Grace)))
		s.wake(w, at)
	}
	if j.state != Stopping {
		j.state = Stopping
		w.unasked = append(w.unasked, j.id)
	}
	s.stopChildren(j, how)
	s.Recall(w)
	s.advance(w)
}

// askToStop tells w of the jobs that are Stopping, and that it turned out to have started.
func (s *Scheduler) askToStop(w *Worker) {
	for _, id := range w.unasked {
		if w.Job(id) == nil {
			continue
		}
		s.resume(w)
		if !w.IsCommand {
			s.do.Cancel(w, id)
		}
	}
	w.unasked = nil
}

// retire gives w no more jobs, and takes back those that it has not started.
func (s *Scheduler) retire(w *Worker) {
	if w.state == Serving {
		w.state = Draining
		s.Recall(w)
		s.advance(w)
	}
}

// dismiss is retire for a worker that is merely no longer needed. A job that has a slot keeps it, since one whose request
// takes long to read might otherwise never start.
func (s *Scheduler) dismiss(w *Worker) {
	w.state = Draining
	if len(w.jobs) > w.Slots {
		s.Recall(w)
	}
	s.advance(w)
}

// Tick reports that the time that Wake asked for has come. unread says that w has written something that has yet to be
// reported.
func (s *Scheduler) Tick(w *Worker, unread bool) {
	if w.wakeAt != 0 && s.now-w.wakeAt > ReadTime && w.wakeAt > w.readBy {
		w.readBy = later(s.now, s.cfg.Grace)
	}
	w.wakeAt = 0
	// Each step can begin a recall, at whose end there is another tick.
	for _, step := range [...]func(*Scheduler, *Worker, bool){
		(*Scheduler).reviewLife, (*Scheduler).reviewRunning, (*Scheduler).reviewAhead, (*Scheduler).reviewStopping, (*Scheduler).reviewSignals,
	} {
		if !w.recalling && w.state != Starting && w.state != Gone {
			step(s, w, unread)
		}
	}
}

// overdueOrWake is dueOrWake for a verdict that a reply would avert. Within a bound, it waits for what has come to be read.
func (s *Scheduler) overdueOrWake(w *Worker, at Time, unread bool) bool {
	if !s.dueOrWake(w, at) {
		return false
	}
	if unread && (s.now < at+ReadTime || s.now < w.readBy) {
		s.wake(w, s.now+time.Millisecond)
		return false
	}
	return true
}

// reviewRunning does what is due for the time that w's jobs have run.
func (s *Scheduler) reviewRunning(w *Worker, unread bool) {
	for _, j := range w.jobs[:w.running] {
		s.reviewWaiting(j)
		if !j.slow && !j.finished && s.dueOrWake(w, j.started+SlowAfter) {
			j.slow = true
			s.do.Slow(j, w)
		}
		if j.Timeout > 0 && !j.timedOut && s.overdueOrWake(w, later(j.started, j.Timeout), unread) {
			j.timedOut = true
			s.Cancel(j, ranTooLong(j), Firmly)
		}
	}
	if !w.recalling {
		s.reportTimeouts(w)
	}
}

// DeadlineError returns the error of a job whose caller's deadline has passed.
func DeadlineError() *wproto.Error {
	return wire.Errorf(protocol.CodeTimeout, "job timed out: its caller's deadline passed")
}

func ranTooLong(j *Job) *wproto.Error {
	return wire.Errorf(protocol.CodeTimeout, "job timed out: it ran past its limit of %v", j.Timeout)
}

// reportTimeouts tells the caller of a job that has timed out at once, while the job is stopped in the background. Only a
// command whose output is wanted is waited for, since it gets SIGTERM at once and its last words belong with the rest.
func (s *Scheduler) reportTimeouts(w *Worker) {
	for _, j := range w.jobs {
		if j.timedOut && (!w.IsCommand || !j.Output) {
			s.finish(j, wproto.Outcome{Error: j.verdict})
		}
	}
}

func (s *Scheduler) reviewStopping(w *Worker, unread bool) {
	for _, j := range w.jobs {
		if w.nextSignal == 0 && !w.recalling && s.overdueOrWake(w, j.killAt, unread) {
			s.escalate(w, j)
		}
	}
}

// escalate moves from asking to signals, unless they would hit another job.
func (s *Scheduler) escalate(w *Worker, j *Job) {
	s.retire(w)
	if w.recalling {
		return
	}
	bound := abandonGrace
	if w.Slots == 1 || s.aborted {
		bound = s.cfg.Grace // a later ticket is taken, so j's reply is on its way
	}
	for _, other := range w.jobs {
		if other.state != Stopping && !s.dueOrWake(w, later(j.killAt, bound)) {
			return
		}
	}
	s.signalAfter(w, syscall.SIGTERM, 0)
}

func (s *Scheduler) signalAfter(w *Worker, sig syscall.Signal, delay time.Duration) {
	w.nextSignal, w.signalAt = sig, later(s.now, delay)
	s.wake(w, w.signalAt)
}

func (s *Scheduler) reviewSignals(w *Worker, _ bool) {
	if !s.dueOrWake(w, w.signalAt) {
		return
	}
	s.do.Signal(w, w.nextSignal, nil)
	w.signalAt = 0
	if w.nextSignal == syscall.SIGTERM {
		s.do.Signal(w, syscall.SIGCONT, nil) // a stopped process would not act on it
		s.signalAfter(w, syscall.SIGKILL, s.cfg.Grace)
	}
}
