package sched

import (
	"math"
	"slices"
	"time"

	"github.com/wproto/wproto"
)

const (
	firstBackoff   = 50 * time.Millisecond
	longestBackoff = 5 * time.Second
	// After this many rounds of failed starts with no worker left, jobs are rejected until one starts again.
	giveUpAfter = 3
	// extraIdle is how long a worker beyond the pool's size stays once it has nothing to do.
	extraIdle = 5 * time.Second
	// weighEvery is how often a busy worker's memory is read.
	weighEvery = 20 * time.Millisecond
)

// Generation is one version of the workers' program. A later one has a higher number.
type Generation struct {
	Owner  any
	Number int

	abandoned bool
}

// fleet is the state for starting and stopping workers.
type fleet struct {
	workers  []*Worker
	count    census
	size     int         // how many may run jobs at once
	wanted   int         // fewer than size after some were stopped for being idle, and more while jobs wait
	gen      *Generation // that they are started from; nil in a pool that runs only commands
	newest   Traits      // of the last to be ready
	commands commandRoom
	stopping bool // Closing has been called
	stopped  bool // and Closed

	failures    int           // rounds of failed starts in a row
	earlyDeaths int           // early deaths since the last reply
	failedAt    Time          // a worker that was started before this fails in the same round
	holdUntil   Time          // no worker is started before this
	broken      *wproto.Error // what jobs get while no worker can start
}

// Workers returns the workers and the running commands. The caller must not change the slice.
func (s *Scheduler) Workers() []*Worker { return s.workers }

// Size returns how many workers may run jobs at once.
func (s *Scheduler) Size() int { return s.size }

// Generation returns what workers are started from, or nil.
func (s *Scheduler) Generation() *Generation { return s.gen }

// Resize changes how many workers may run jobs at once.
func (s *Scheduler) Resize(workers int) {
	if s.wanted >= s.size || s.wanted > workers {
		s.wanted = workers
	}
	s.size = workers
}

// Start adds a worker. The first one's generation is the pool's at once, and a later one's once it is ready.
func (s *Scheduler) Start(gen *Generation) *Worker {
	if s.gen == nil {
		s.gen, s.wanted = gen, s.cfg.StartWorkers
	}
	w := s.add(&Worker{gen: gen})
	s.do.Start(w)
	return w
}

func (s *Scheduler) add(w *Worker) *Worker {
	w.node.item, w.born, w.maxJobs, w.staleAfter = w, s.now, math.MaxInt, math.MaxInt
	s.workers = append(s.workers, w)
	s.recount(w)
	return w
}

// Abandon gives up a generation whose reload has failed, and returns to the one before it.
func (s *Scheduler) Abandon(gen, previous *Generation) {
	gen.abandoned, s.gen = true, previous
	for _, w := range s.workers {
		if w.gen == gen {
			w.stale = true
			s.recount(w)
		}
	}
}

// maintain starts the workers that are missing and dismisses the surplus, or stops all once the last job is done.
func (s *Scheduler) maintain() {
	if s.over() {
		s.stopAll()
		return
	}
	if unserved := s.queue.len - s.queue.commands - s.count.starting; unserved > 0 && s.gen != nil {
		s.wanted = max(s.wanted, min(s.wanted+unserved, s.ceiling()))
	}
	for s.count.fresh < s.wanted && s.now >= s.holdUntil {
		s.Start(s.gen)
	}
	for s.count.serving > s.wanted {
		s.dismiss(s.leastWanted())
	}
}

func (s *Scheduler) stopAll() {
	if !s.stopping {
		s.stopping = true
		s.do.Closing()
		for _, w := range s.workers {
			s.retire(w)
		}
	}
	if len(s.workers) == 0 && !s.stopped {
		s.stopped = true
		s.do.Closed()
	}
}

// leastWanted returns the serving worker to retire first: a stale one, then an old generation's, then an idle one.
func (s *Scheduler) leastWanted() (least *Worker) {
	worst := -1
	for _, w := range s.workers {
		rank := 4*one(w.stale) + 2*one(w.gen != s.gen) + one(len(w.jobs) == 0)
		if w.state == Serving && rank >= worst {
			least, worst = w, rank
		}
	}
	return least
}

// Ready reports that w has started. Of a command's traits, only the PID counts.
func (s *Scheduler) Ready(w *Worker, traits Traits) {
	w.born, w.busySince = s.now, s.now
	s.wake(w, s.now) // which sets the timers for its life
	if w.IsCommand {
		w.PID, w.state = traits.PID, Draining
		s.advance(w)
		return
	}
	w.Traits, w.state = traits, Serving
	if w.gen.Number > s.gen.Number && !w.gen.abandoned {
		s.gen, s.holdUntil = w.gen, 0
	}
	if w.gen != s.gen || s.stopping {
		s.retire(w)
		return
	}
	s.newest, s.failures, s.broken = traits, 0, nil
	if jobs := s.cfg.RecycleJobs; jobs > 0 {
		w.maxJobs, w.staleAfter = jobs, jitter(s.cfg.Rand, jobs, 5)
	}
	if age := s.cfg.RecycleAge; age > 0 {
		w.staleAt = later(s.now, jitter(s.cfg.Rand, age, 5))
	}
	s.advance(w)
}

// FailedToStart reports why w is not ready. hopeless says that trying again is no reason to keep jobs waiting.
func (s *Scheduler) FailedToStart(w *Worker, why *wproto.Error, hopeless bool) {
	s.forget(w, End{})
	if s.stopping || w.gen != s.gen {
		return
	}
	if w.born >= s.failedAt {
		s.failures++
		s.holdStarts()
	}
	if s.failures < giveUpAfter && !hopeless {
		return
	}
	switch {
	case s.count.serving == 0:
		s.broken = why
		s.wanted = max(s.wanted, 1) // no job gets in to ask for a worker now
		s.refuseBlocked(why)
		s.dropQueued(why, func(j *Job) bool { return !j.Command })
	case !slices.ContainsFunc(s.workers, func(w *Worker) bool { return w.state == Serving && w.waiting < w.Slots }):
		s.dropQueued(why, func(j *Job) bool { return j.Depth > 0 }) // the only workers that could run them wait for them
	}
}

func (s *Scheduler) holdStarts() {
	s.failedAt = s.now + 1
	if s.now >= s.holdUntil {
		delay := min(firstBackoff<<min(s.failures+s.earlyDeaths-1, 10), longestBackoff)
		s.holdUntil = s.now + jitter(s.cfg.Rand, delay, 2)
		s.do.Wake(nil, s.holdUntil)
	}
}

// reviewLife does what is due for w's age, idleness, silence and memory.
func (s *Scheduler) reviewLife(w *Worker, unread bool) {
	if !w.stale && s.dueOrWake(w, w.staleAt) {
		w.stale = true
		s.recount(w)
	}
	switch limit := s.idleLimit(); {
	case len(w.jobs) > 0:
		if s.cfg.WatchMemory && s.dueOrWake(w, w.weighedAt+weighEvery) {
			w.weighedAt = s.now
			s.wake(w, s.now+weighEvery)
			s.do.Weigh(w)
		}
	case w.state != Serving:
	case w.owed > 0:
		if s.overdueOrWake(w, w.owedBy, unread) {
			s.retire(w)
		}
	case limit > 0 && s.dueOrWake(w, later(w.busySince, limit)):
		s.wanted--
		s.retire(w)
	}
}

// idleLimit returns how long a worker may be idle, or 0 if none is to be stopped.
func (s *Scheduler) idleLimit() time.Duration {
	switch {
	case s.wanted > s.size:
		return extraIdle
	case s.wanted > s.cfg.MinWorkers:
		return s.cfg.IdleTimeout
	}
	return 0
}

// OverMemory reports that the owner is killing w, and why. Its tickets stay, to show whether a request was being read.
func (s *Scheduler) OverMemory(w *Worker, why string) {
	w.killedFor = why
	w.state = max(w.state, Draining)
	s.recount(w)
}
