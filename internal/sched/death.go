package sched

import (
	"slices"
	"syscall"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/protocol"
)

// A worker that dies younger than this, of its own accord, slows the next start as a failed one does.
const earlyDeath = time.Second

// End is how a worker ended. It is zero for a command, and for a worker that did not start.
type End struct {
	Exit    *wproto.Error // how its process ended
	Jobs    int           // that it was running
	Unclean bool          // it was not asked to stop, or did not stop well
	Killed  bool          // it ignored all but SIGKILL
}

// Exited reports that w's process has ended, and that its last reply has been reported. Its jobs are settled once its
// tickets have been taken back.
func (s *Scheduler) Exited(w *Worker, exit *wproto.Error) {
	w.exit = exit
	s.takeBack(w)
}

// settleDeath settles the jobs of a worker that has exited, given those that it never started, last first.
func (s *Scheduler) settleDeath(w *Worker, unstarted []*Job) {
	crash := w.exit
	if w.killedFor != "" {
		crash.Message += ": " + w.killedFor
	}
	exitedWell := crash.ExitCode != nil && *crash.ExitCode == 0
	left := exitedWell && w.served > 0 // a worker can retire between jobs by exiting with 0
	unexpected := w.state == Serving && !left
	end := End{Exit: crash, Jobs: len(w.jobs), Unclean: unexpected || !exitedWell || len(w.jobs) > 0, Killed: w.nextSignal == syscall.SIGKILL}
	if unexpected && len(w.jobs) == 0 && w.served == 0 && s.now-w.born < earlyDeath {
		s.earlyDeaths++
		s.holdStarts()
	}

	w.state = Leaving
	for i, j := range unstarted {
		var loss *wproto.Error
		if wasNext := i == len(unstarted)-1 && len(w.jobs) < w.Slots; wasNext && w.nextSignal == 0 && !left {
			loss = crash
		}
		s.requeue(j, loss)
	}
	for len(w.jobs) > 0 {
		j := w.remove(0)
		if j.started == 0 {
			s.begin(w, j)
		}
		s.end(j, w.judge(j, wproto.Outcome{Error: crash}))
	}
	s.forget(w, end)
}

func (s *Scheduler) forget(w *Worker, end End) {
	w.state = Gone
	s.recount(w)
	for _, o := range w.orders {
		s.do.Refuse(o.asker, wproto.ErrNotRunning)
	}
	s.workers = slices.DeleteFunc(s.workers, func(other *Worker) bool { return other == w })
	s.do.Gone(w, end)
}

// addCommand returns a worker for one command. It counts toward the pool's size, but is never replaced.
func (s *Scheduler) addCommand() *Worker {
	s.commands.running++
	w := &Worker{Slots: 1, IsCommand: true, stale: true, gen: s.gen}
	if s.commands.running == 1 {
		s.commands.lone = w
	} else {
		s.commands.lone = nil
	}
	return s.add(w)
}

// CommandEnded reports a command's outcome. An error with [protocol.CodeNoWorker] says that the system had no room for it.
func (s *Scheduler) CommandEnded(w *Worker, outcome wproto.Outcome) {
	j, e := w.remove(0), outcome.Error
	noRoom := e != nil && e.Code == protocol.CodeNoWorker
	wasAlone := s.commands.lone == w
	s.commands.remove(noRoom)
	s.forget(w, End{})
	switch {
	case noRoom && !wasAlone:
		s.requeue(j, nil)
		return
	case e == nil && j.timedOut:
		outcome.Error = j.verdict
	case e != nil && w.killedFor != "":
		e.Message += ": " + w.killedFor
	case e != nil && w.nextSignal != 0: // however it chose to end, it was stopped
		e.Code = protocol.CodeCrashed
	}
	s.end(j, w.judge(j, outcome))
}

// commandRoom learns how many commands the system has processes and descriptors for, so that the rest wait their turn
// rather than fail.
type commandRoom struct {
	running int
	limit   int     // 0 until a command has found no room
	lone    *Worker // a command that no other has run beside
}

func (r *commandRoom) full() bool { return r.limit > 0 && r.running >= r.limit }

// remove counts a command's end. Each that had room makes the pool try for one more.
func (r *commandRoom) remove(noRoom bool) {
	r.running--
	if noRoom {
		r.limit = max(r.running, 1)
	} else if r.limit > 0 {
		r.limit++
	}
}
