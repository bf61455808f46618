package sched

import (
	"syscall"

	"github.com/wproto/wproto"
)

// order is a caller's signal for the job with that id.
type order struct {
	id    uint64
	sig   syscall.Signal
	asker any
}

// Harmless reports whether sig harms no job, so that it need not be certain that the one it is for has begun.
func Harmless(sig syscall.Signal) bool { return sig == syscall.SIGSTOP || sig == syscall.SIGCONT }

// Signal has sig sent to j's process, if that hits no other job. Either Signal or Refuse is called with asker.
func (s *Scheduler) Signal(j *Job, sig syscall.Signal, asker any) {
	w := j.worker
	switch {
	case w == nil || j.started == 0 || j.finished:
		s.do.Refuse(asker, wproto.ErrNotRunning)
	case w.Relays || w.Slots > 1 && len(w.jobs) > 1:
		s.do.Refuse(asker, wproto.ErrShared)
	default:
		w.orders = append(w.orders, order{j.id, sig, asker})
		if len(w.jobs) > 1 || !Harmless(sig) {
			s.Recall(w)
		}
		s.advance(w)
	}
}

func (s *Scheduler) carryOutOrders(w *Worker) {
	for _, o := range w.orders {
		if len(w.jobs) != 1 || w.jobs[0].id != o.id { // it had not started after all, or the worker has moved on
			s.do.Refuse(o.asker, wproto.ErrNotRunning)
			continue
		}
		s.do.Signal(w, o.sig, o.asker)
		if o.sig == syscall.SIGSTOP {
			w.paused = true
			s.do.SetPaused(w.jobs[0], true)
			continue
		}
		if !Harmless(o.sig) {
			w.state = max(w.state, Draining) // a process acts on a signal in its own time, which could be the next job's
		}
		s.resume(w)
	}
	w.orders = nil
}

func (s *Scheduler) resume(w *Worker) {
	if !w.paused {
		return
	}
	w.paused = false
	s.do.Signal(w, syscall.SIGCONT, nil)
	for _, j := range w.jobs {
		s.do.SetPaused(j, false)
	}
}
