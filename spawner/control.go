package spawner

import (
	"syscall"

	"github.com/wproto/wproto"
)

// Signal implements wproto.Controller.
func (h *handle) Signal(sig syscall.Signal) error {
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
	// Stopping and continuing harm no job, so they need not make sure that this one has taken its ticket.
	harmless := sig == syscall.SIGSTOP || sig == syscall.SIGCONT
	if len(m.sent) > 1 || !harmless {
		s.takeBack(m)
	}
	if t.member == nil || len(m.sent) > 1 { // it had not started after all, or the worker has moved on
		return wproto.ErrNotRunning
	}
	switch sig {
	case syscall.SIGCONT:
		s.resume(m)
	case syscall.SIGSTOP:
		m.paused = t.handle
		t.SetPaused(true)
		m.exec.signal(sig)
	default:
		s.retire(m) // a process acts on a signal in its own time, which could be the next job's
		m.exec.signal(sig)
		s.resume(m)
	}
	return nil
}

func (s *scheduler) resume(m *member) {
	if m.paused != nil {
		m.paused.SetPaused(false)
		m.paused, s.full = nil, false
		m.exec.signal(syscall.SIGCONT)
	}
}
