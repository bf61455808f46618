package spawner

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

const (
	// abandonGrace is how long a job may run on after its caller's context has ended, or a kill waits for the other
	// jobs on a worker.
	abandonGrace = 30 * time.Second
	// slowAfter is when a job gets its one warning.
	slowAfter = 30 * time.Second
	// readTime is how long a verdict waits for what a worker has written to be read. A timer that is later than this
	// shows that the host was suspended.
	readTime = 50 * time.Millisecond
)

// expire ends a job that has not started within its limit.
func (s *scheduler) expire(h *handle) {
	s.lock()
	defer s.unlock()
	t := h.task
	if t != nil && t.member != nil && !t.running {
		s.takeBack(t.member)
	} else if t != nil && t.line != nil {
		s.drop(t, waitedTooLong(t))
	}
}

func waitedTooLong(t *task) *wproto.Error {
	return notStarted(wire.Errorf(protocol.CodeTimeout, "job timed out: it did not start within its limit of %v", t.req.QueueTimeout))
}

// abandon stops a task whose caller has gone.
func (s *scheduler) abandon(ctx context.Context, h *handle) {
	verdict := cancelled("job cancelled: " + context.Cause(ctx).Error())
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		verdict = wire.Errorf(protocol.CodeTimeout, "job timed out: its caller's deadline passed")
	}
	s.cancel(h, verdict, patiently)
}

// manner says how soon signals follow the request to stop.
type manner uint8

const (
	firmly    manner = iota // after Config.Grace, and at once for a command
	patiently               // after abandonGrace
)

func (s *scheduler) cancel(h *handle, verdict *wproto.Error, how manner) {
	s.lock()
	defer s.unlock()
	if h.task != nil {
		s.interrupt(h.task, verdict, how)
	}
}

// interrupt drops t if it has not started. Otherwise it asks the worker to stop it, and signals follow.
func (s *scheduler) interrupt(t *task, verdict *wproto.Error, how manner) {
	first := t.verdict == nil
	if first {
		t.verdict = verdict
	}
	if t.line != nil {
		s.drop(t, notStarted(verdict))
	}
	m := t.member
	if m == nil {
		return
	}
	if s.takeBack(m); t.member == nil {
		return
	}
	grace := s.cfg.Grace
	if s.stopChildren(t, how); how == patiently {
		grace = abandonGrace
	} else if m.command {
		grace = 0 // it cannot be asked
	}
	if s.resume(m); first {
		m.exec.cancel(t.wireID)
		s.flush(m)
	}
	if at := s.now.Add(grace); first || at.Before(t.killAt) {
		t.killAt = at
		t.StopWritingAt(s.now.Add(max(grace, s.cfg.Grace)))
		s.wake(m, at)
	}
}

// dismiss is retire for a worker that is merely no longer needed. A job that has a slot keeps it, since one whose request
// takes long to read might otherwise never start.
func (s *scheduler) dismiss(m *member) {
	if len(m.sent) > 0 && len(m.sent) <= m.slots {
		m.state = retiring
	}
	s.retire(m)
}

// retire gives m no more jobs, and closes its input once it has none running.
func (s *scheduler) retire(m *member) {
	if m.state == serving {
		m.state, s.changed = retiring, true
		s.takeBack(m)
	}
	if m.state == retiring && len(m.sent) == 0 {
		m.state = stopping
		m.exec.closeInput()
		s.flush(m)
		if m.nextSignal == 0 {
			s.signalAfter(m, syscall.SIGTERM, s.cfg.Grace)
		}
	}
}

func (s *scheduler) signalAfter(m *member, sig syscall.Signal, delay time.Duration) {
	m.nextSignal, m.signalAt = sig, s.now.Add(delay)
	s.wake(m, m.signalAt)
}

// wake has m reviewed no later than at. A timer that is early is left alone, so a busy worker rarely touches it.
func (s *scheduler) wake(m *member, at time.Time) {
	if !m.wakeAt.IsZero() && !at.Before(m.wakeAt) {
		return
	}
	if m.wakeAt = at; m.timer != nil {
		m.timer.Reset(at.Sub(s.now))
		return
	}
	m.timer = time.AfterFunc(at.Sub(s.now), func() {
		s.lock()
		defer s.unlock()
		if s.now.Sub(m.wakeAt) > readTime && m.wakeAt.After(m.readBy) {
			m.readBy = s.now.Add(s.cfg.Grace)
		}
		m.wakeAt = time.Time{}
		if m.exec != nil {
			s.review(m)
		}
	})
}

// due reports whether the time at has come, and otherwise has m reviewed then. The zero time never comes.
func (s *scheduler) due(m *member, at time.Time) bool {
	if !at.IsZero() && at.After(s.now) {
		s.wake(m, at)
		return false
	}
	return !at.IsZero()
}

// overdue is due for a verdict that a reply would avert. Within a bound, it waits for what has come to be read.
func (s *scheduler) overdue(m *member, at time.Time) bool {
	if !s.due(m, at) {
		return false
	}
	inBound := s.now.Before(at.Add(readTime)) || s.now.Before(m.readBy)
	if inBound && m.exec.unread() {
		s.wake(m, s.now.Add(time.Millisecond))
		return false
	}
	return true
}

// review does whatever the passing of time has made due on m.
func (s *scheduler) review(m *member) {
	s.reviewLife(m)
	if m.owed > 0 && len(m.sent) == 0 && s.overdue(m, m.owedBy) {
		s.retire(m)
	}
	if len(m.sent) > m.slots && s.due(m, m.sent[m.slots].since.Add(patience)) {
		if s.takeBack(m); m.owed > 0 {
			s.owe(lull) // replies that were under way can hide a slow job
		}
	}
	for i := 0; i < len(m.running()); i++ {
		t := m.sent[i]
		if s.reviewWaiting(t); !t.slow && !t.done && s.due(m, t.since.Add(slowAfter)) {
			t.slow = true
			s.notes.log(hclog.Warn, "job is still running", append(t.logFields(m.pid), "after", slowAfter)...)
			s.emitJob(JobSlow, t, wproto.Outcome{})
		}
		if t.req.Timeout > 0 && !t.timedOut && s.overdue(m, t.since.Add(t.req.Timeout)) {
			s.timeOut(m, t)
		}
	}
	for i := 0; i < len(m.sent) && m.nextSignal == 0; i++ {
		if t := m.sent[i]; s.overdue(m, t.killAt) {
			s.escalate(m, t)
		}
	}
	if m.nextSignal != 0 && s.due(m, m.signalAt) {
		_ = m.exec.signal(m.nextSignal) // it may have ended already
		m.signalAt = time.Time{}
		if m.nextSignal == syscall.SIGTERM {
			_ = m.exec.signal(syscall.SIGCONT) // a stopped process would not act on it
			s.signalAfter(m, syscall.SIGKILL, s.cfg.Grace)
		}
	}
}

// timeOut tells the caller at once, and the job is stopped in the background. Only a command whose output is wanted is
// waited for, since it gets SIGTERM at once and its last words belong with the rest.
func (s *scheduler) timeOut(m *member, t *task) {
	t.timedOut = true
	s.interrupt(t, wire.Errorf(protocol.CodeTimeout, "job timed out: it ran past its limit of %v", t.req.Timeout), firmly)
	if t.member == nil { // the worker never got to it, so it may be stuck
		s.retire(m)
	}
	if !m.command || !t.output {
		s.finish(t, wproto.Outcome{Error: t.verdict})
	}
}

// escalate moves from asking to signals, unless they would hit another job.
func (s *scheduler) escalate(m *member, t *task) {
	s.retire(m)
	bound := abandonGrace
	if m.slots == 1 || s.aborted {
		bound = s.cfg.Grace // a later ticket is taken, so t's reply is on its way
	}
	for _, other := range m.sent {
		if other.verdict == nil && !s.due(m, t.killAt.Add(bound)) {
			return
		}
	}
	if m.nextSignal == 0 {
		s.signalAfter(m, syscall.SIGTERM, 0)
	}
}
