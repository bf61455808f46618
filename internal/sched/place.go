package sched

import (
	"cmp"
	"time"
)

// A job goes where it is expected to start soonest. A worker that is awake costs what it has ahead, and one that sleeps
// costs a wake-up. A wrong guess is mended by taking the job back.
const (
	// wakeTime is what it costs to hand a job to a sleeping worker, if a CPU is free for it.
	wakeTime = 25 * time.Microsecond
	// turnTime is what that costs once the host and one worker with quick jobs keep every CPU busy. It grows with the
	// square of the busy workers, since each waits for its turn behind the rest.
	turnTime = 100 * time.Microsecond
	// horizon is the most work that is sent ahead to one worker.
	horizon = 2 * time.Millisecond
	// few is how many jobs a worker is sent one by one. More wait for its next reply, and then share one write.
	few = 8
	// pollTime is the longest wait that is cheaper to poll through than to sleep through.
	pollTime = 100 * time.Microsecond

	// A job that was sent ahead is taken back once it has waited lateFactor times as long as expected, and at least
	// soonestRecall, if a worker is free and none waits for a CPU. Otherwise it waits for latestRecall.
	lateFactor    = 4
	soonestRecall = time.Millisecond
	latestRecall  = 8 * time.Millisecond

	// overtakenAfter is how long a job waits for a worker to itself, while later jobs start, before it gets an extra one.
	overtakenAfter = 100 * time.Millisecond
)

// placement is the workers that can take a job, and what is known of how long jobs take.
type placement struct {
	idle    list[Worker] // open and with no job; the one that was last used is first
	roomy   list[Worker] // open, with a job and a free slot; they take turns
	awake   *Worker      // the last to be sent a job, or to reply and have more
	replier *Worker      // whose replies came since the last Decide

	paces     map[string]*pace
	repliedAt Time          // the last reply of any worker
	replyGap  time.Duration // the recent time between those
}

// dispatch sends queued jobs for as long as one can be placed.
func (s *Scheduler) dispatch() {
	for s.queue.len > 0 && s.dispatchOne() {
	}
}

func (s *Scheduler) dispatchOne() bool {
	var buffer [lanes]*Job
	var passed *Job // an earlier job that waits for a worker to become idle
	for _, j := range s.queue.firsts(buffer[:0]) {
		if j.Command && s.commands.full() {
			continue
		}
		w := s.place(j, passed == nil)
		if w == nil {
			passed = cmp.Or(passed, j)
			continue
		}
		if passed != nil && s.newest.excludes(passed) && s.now-passed.submitted >= overtakenAfter {
			passed.overtaken = true
		}
		s.send(w, j)
		return true
	}
	return false
}

// place returns the worker for j, or nil if j is to stay in the queue. A job may go ahead only if it passes no other,
// since a worker that is kept supplied never becomes idle.
func (s *Scheduler) place(j *Job, mayGoAhead bool) *Worker {
	free, w := s.free(j), s.awake
	if !mayGoAhead || w == nil || !w.takesAhead(j) {
		return free
	}
	busy := max(s.count.busy, 1)
	wait := max(w.load, s.now-w.busySince) + time.Duration(s.queue.len-1)*j.pace.time/time.Duration(busy)
	soon := wait < s.wakeCost(w)
	switch {
	case !soon && free != nil:
		return free
	case soon && len(w.jobs) < w.Slots+few:
		return w
	case w == s.replier && len(w.jobs)*busy < s.active: // up to its share
		return w
	}
	return nil
}

// free returns a worker that could start j now, or nil.
func (s *Scheduler) free(j *Job) *Worker {
	mayAdd := s.count.busy < s.size+one(j.overtaken)
	if j.Command && mayAdd {
		return s.addCommand()
	}
	if mayAdd && s.idle.len > 0 {
		return s.idle.first()
	}
	if w := s.roomy.first(); w != nil && !w.excludes(j) {
		return w
	}
	return nil
}

// takesAhead reports whether j can wait on w, behind the jobs that fill its slots.
func (w *Worker) takesAhead(j *Job) bool {
	return len(w.jobs) >= w.Slots && w.waiting == 0 && w.load < horizon && w.bytes+j.Size <= w.Room && w.open() && !w.excludes(j)
}

// wakeCost returns what it costs to wake another worker beside w.
func (s *Scheduler) wakeCost(w *Worker) time.Duration {
	quick := w.load < wakeTime*time.Duration(len(w.jobs))
	if quick && !s.cpuToSpare(2) {
		return turnTime * time.Duration(s.count.busy*s.count.busy)
	}
	return wakeTime
}

// cpuToSpare reports whether n CPUs are left beside those of the busy workers.
func (s *Scheduler) cpuToSpare(n int) bool { return s.count.busy+n <= s.cfg.CPUs }

// send moves j from the queue to w.
func (s *Scheduler) send(w *Worker, j *Job) {
	s.queue.remove(j)
	if len(w.jobs) == 0 {
		w.busySince, w.woken = s.now, true
	}
	j.state = Ahead
	j.stay = stay{worker: w, id: w.FirstID + w.sent, cost: j.pace.time, sent: s.now, expected: w.load}
	w.jobs = append(w.jobs, j)
	w.sent++
	w.bytes += j.Size
	w.load += j.cost
	if w.IsCommand {
		s.do.Run(w, j)
	} else {
		s.awake = w
		s.do.Send(w, j, j.id)
	}
	if w.served+len(w.jobs) >= w.staleAfter {
		w.stale = true
	}
	s.advance(w)
}

// recallAt returns when the first job that is ahead on w is late.
func (w *Worker) recallAt() Time {
	j := w.jobs[w.Slots]
	return j.sent + max(lateFactor*j.expected, soonestRecall)
}

// reviewAhead takes back the jobs that have waited too long behind others.
func (s *Scheduler) reviewAhead(w *Worker, unread bool) {
	if len(w.jobs) <= w.Slots || !w.mayHoldTickets() || !s.dueOrWake(w, w.recallAt()) {
		return
	}
	next := w.jobs[w.Slots]
	anotherIsFree := s.roomy.len > 0 || s.idle.len > 0 && s.count.busy < s.size
	mayLackCPU := !s.cpuToSpare(0) && s.now-s.repliedAt < soonestRecall
	if s.now < next.sent+latestRecall && (unread || mayLackCPU || !anotherIsFree) {
		s.wake(w, min(s.now+soonestRecall, next.sent+latestRecall))
		return
	}
	if !unread { // or else it is the host that is late
		w.jobs[0].pace.overran()
	}
	s.Recall(w)
}

// WorthPolling returns j's worker if its reply should come so soon that its caller had better poll than sleep, and
// otherwise nil. That takes a worker that is still awake, and a CPU that no worker wants.
func (s *Scheduler) WorthPolling(j *Job) *Worker {
	w := j.worker
	if w == nil || w.load >= pollTime || s.now-w.repliedAt >= pollTime || !s.cpuToSpare(1) {
		return nil
	}
	return w
}
