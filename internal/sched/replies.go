package sched

import (
	"syscall"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// Replied reports answers that came from w together.
func (s *Scheduler) Replied(w *Worker, answers []wire.Answer) {
	took := s.now - w.busySince
	if w.woken {
		took -= 2 * wakeTime // its own, and the host's
	}
	each := took / time.Duration(len(answers))
	w.busySince, w.repliedAt, w.woken = s.now, s.now, false
	s.earlyDeaths = 0
	for i := range answers {
		s.answered(w, &answers[i], each)
	}
	if 4*len(w.jobs)*s.count.busy <= 3*s.active { // it is so far below its share that more jobs are worth a write
		s.replier = w
	}
	if len(w.jobs) > 0 {
		s.awake = w
	}
	if w.state == Draining && w.nextSignal == 0 {
		s.wake(w, s.now) // a kill may have been waiting for these jobs
	}
	w.owedBy = 0
	s.advance(w)
}

func (s *Scheduler) answered(w *Worker, a *wire.Answer, took time.Duration) {
	i, found := w.find(a.ID)
	refused := a.Outcome.Error != nil && a.Outcome.Error.Code == protocol.CodeNotStarted
	retire := a.Retire
	switch {
	case !found:
		w.owed--
	case refused && w.recalling: // it found its ticket gone, before the scheduler knew
		s.requeue(w.remove(i), nil)
	case refused:
		var loss *wproto.Error
		if w.state == Serving && (!a.Retire || w.served == 0) { // or a worker that runs nothing would get it for ever
			loss = a.Outcome.Error
		}
		s.requeue(w.remove(i), loss)
		retire = true
	default:
		j := w.remove(i)
		if j.started == 0 {
			s.begin(w, j)
		}
		if !j.waited {
			s.measure(j.pace, took)
		}
		w.served++
		s.end(j, s.judgeAnswer(w, j, a.Outcome))
	}
	if retire || w.served >= w.maxJobs {
		s.retire(w)
	}
}

// judgeAnswer is judge for a reply. A job's children share its deadline, so it can fail of theirs before its own is noticed.
func (s *Scheduler) judgeAnswer(w *Worker, j *Job, outcome wproto.Outcome) wproto.Outcome {
	switch {
	case j.timedOut:
		return wproto.Outcome{Error: j.verdict}
	case outcome.Error != nil && j.waited && j.Timeout > 0 && s.now-j.started >= j.Timeout:
		return wproto.Outcome{Error: ranTooLong(j)}
	case outcome.Status() == wproto.Failed && j.waited && j.Deadline != 0 && s.now >= j.Deadline:
		return wproto.Outcome{Error: DeadlineError()}
	}
	return w.judge(j, outcome)
}

// judge returns the outcome of a job that the worker has answered, or died on.
func (w *Worker) judge(j *Job, outcome wproto.Outcome) wproto.Outcome {
	e := outcome.Error
	if e == nil || j.verdict == nil {
		return outcome
	}
	if e.Code == protocol.CodeCancelled || e.Code == protocol.CodeTimeout || e.Code == protocol.CodeCrashed && w.nextSignal != 0 {
		outcome.Error = new(*e)
		outcome.Error.Code, outcome.Error.Message = j.verdict.Code, j.verdict.Message
	}
	return outcome
}

// Recall begins to take back every job that w has not started, as far as tickets can tell. The owner calls it if it could
// not write all their tickets.
func (s *Scheduler) Recall(w *Worker) {
	if w.mayHoldTickets() {
		s.takeBack(w)
	}
}

func (s *Scheduler) takeBack(w *Worker) {
	if !w.recalling {
		w.recalling, w.sentAtRecall = true, w.sent
		s.recount(w)
		s.do.TakeBack(w)
	}
}

// TookBack reports the id from which on no job will start on w, or 0 if all may have.
func (s *Scheduler) TookBack(w *Worker, first uint64) {
	w.recalling = false
	var unstarted []*Job // last first
	for first > 0 && len(w.jobs) > 0 && w.jobs[len(w.jobs)-1].id >= first {
		unstarted = append(unstarted, w.remove(len(w.jobs)-1))
	}
	if w.exit != nil {
		s.settleDeath(w, unstarted)
		return
	}
	stuck := false
	for _, j := range unstarted {
		stuck = stuck || j.timedOut // the worker never got to it
		w.owed++
		s.requeue(j, nil)
	}
	if stuck {
		w.state = max(w.state, Draining)
	}
	s.reportTimeouts(w)
	s.wake(w, s.now) // for whatever fell due meanwhile
	s.advance(w)
}

// advance takes the steps that a change to w's jobs or state calls for. Most must wait for the end of a recall.
func (s *Scheduler) advance(w *Worker) {
	if w.state != Starting {
		s.fillSlots(w)
	}
	if !w.recalling && w.state != Starting {
		s.askToStop(w)
		s.carryOutOrders(w)
		if len(w.jobs) == 0 {
			s.advanceIdle(w)
		} else if len(w.jobs) > w.Slots && w.mayHoldTickets() {
			s.wake(w, w.recallAt())
		}
	}
	s.recount(w)
}

func (s *Scheduler) fillSlots(w *Worker) {
	for w.running < min(len(w.jobs), w.Slots) {
		w.running++
		s.begin(w, w.jobs[w.running-1])
	}
}

// begin starts j's clock.
func (s *Scheduler) begin(w *Worker, j *Job) {
	j.started = s.now
	if j.state == Ahead {
		j.state = Running
	}
	s.do.Begin(j, w)
	first := SlowAfter
	if j.Timeout > 0 {
		first = min(first, j.Timeout)
	}
	if s.cfg.WatchMemory {
		first = min(first, weighEvery)
	}
	s.wake(w, s.now+first)
}

// advanceIdle is advance for a worker that has no job.
func (s *Scheduler) advanceIdle(w *Worker) {
	s.resume(w) // its job had just finished when it was paused
	switch {
	case w.state == Draining:
		w.state = Leaving
		s.do.CloseInput(w)
		if w.nextSignal == 0 {
			s.signalAfter(w, syscall.SIGTERM, s.cfg.Grace)
		}
	case w.state != Serving:
	case w.owed > 0 && w.owedBy == 0: // one that has lost those requests would hold its place for ever, and get no job
		w.owedBy = later(s.now, s.cfg.Grace)
		s.wake(w, w.owedBy)
	case s.idleLimit() > 0:
		s.wake(w, later(w.busySince, s.idleLimit()))
	}
}
