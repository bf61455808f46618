package spawner

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/proc"
)

// Signal implements job.Controller.
func (h *handle) Signal(sig syscall.Signal) error {
	if proc.ChildrenIgnore(sig) {
		return fmt.Errorf("this program ignores signal %d, and so do the processes that it starts", sig)
	}
	s := h.s
	s.lock()
	defer s.unlock()
	t := h.task
	if t == nil || t.done || !t.running {
		return wproto.ErrNotRunning
	}
	m := t.member
	if m.relays || m.slots > 1 && len(m.sent) > 1 {
		return wproto.ErrShared
	}
	// Stopping and continuing harm no job, so they need not make sure that this one has begun.
	harmless := sig == syscall.SIGSTOP || sig == syscall.SIGCONT
	if !harmless && m.announces && t.Job().PID() == m.pid { // its own process does not exist yet
		return wproto.ErrNotRunning
	}
	if len(m.sent) > 1 || !harmless {
		s.takeBack(m)
	}
	if t.member == nil || len(m.sent) > 1 { // it had not started after all, or the worker has moved on
		return wproto.ErrNotRunning
	}
	err := m.exec.signal(sig)
	switch {
	case errors.Is(err, syscall.ESRCH):
		return wproto.ErrNotRunning
	case err != nil:
		return fmt.Errorf("cannot send signal %d: %w", sig, err)
	case sig == syscall.SIGSTOP:
		m.paused = t.handle
		t.SetPaused(true)
		return nil
	case !harmless:
		s.retire(m) // a process acts on a signal in its own time, which could be the next job's
	}
	s.resume(m)
	return nil
}

func (s *scheduler) resume(m *member) {
	if m.paused != nil {
		m.paused.SetPaused(false)
		m.paused, s.full = nil, false
		_ = m.exec.signal(syscall.SIGCONT) // it may have ended
	}
}
