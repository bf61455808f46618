package spawner

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// scheduler decides which job runs where, and when a worker starts or stops. It does no I/O of its own.
//
// Every event is handled between lock and unlock. An event only changes the state; unlock then draws the consequences.
type scheduler struct {
	cfg     Config
	epoch   time.Time
	notes   *notes
	lastID  atomic.Uint64
	traits  atomic.Pointer[traits] // of the newest worker
	stopped chan struct{}          // closed once the pool is closed and has no worker left

	mu      sync.Mutex // guards the rest, and all tasks and members
	now     time.Time  // when it was locked
	queue   queue      // accepted, and waiting for a worker
	blocked queue      // waiting for room in the queue
	active  int        // accepted, and without an outcome
	closing bool       // only nested jobs are accepted
	drained bool       // and only they may start
	ending  bool       // the workers stop once no job is active
	fleet
	narrowing
	counters counters

	full    bool    // no slot was free at the last look
	replier *member // whose replies this event brought
	effects *effects
}

// effects is what has to be done once the lock is released.
type effects struct {
	flush    []process
	calls    []func()
	finished []finished
	spent    []*task
}

type finished struct {
	job     *handle
	outcome wproto.Outcome
}

var spareEffects = sync.Pool{New: func() any { return new(effects) }}

func newScheduler(cfg Config) *scheduler {
	s := &scheduler{cfg: cfg, epoch: time.Now(), notes: newNotes(cfg), stopped: make(chan struct{})}
	s.size, s.awake, s.gen, s.generations = cfg.Workers, cfg.StartWorkers, &generation{number: 1}, 1
	s.cpus, s.gap, s.sinceWait = runtime.GOMAXPROCS(0), soonest, longAgo
	s.counters.errors = map[wproto.Status]uint64{}
	s.traits.Store(&traits{limits: cfg.Limits})
	s.launches, s.stopLaunches = context.WithCancel(context.Background())
	return s
}

func (s *scheduler) lock() { s.lockAt(time.Now()) }

func (s *scheduler) lockAt(now time.Time) {
	s.mu.Lock()
	if now.After(s.now) {
		s.now = now
	}
}

func (s *scheduler) unlock() {
	s.watchWidth()
	s.dispatch()
	for s.admitBlocked() {
		s.dispatch()
	}
	gone := s.maintain()
	s.dispatch() // what that took back from a surplus worker
	e, now := s.effects, s.now
	s.effects, s.replier = nil, nil
	s.mu.Unlock()

	if e != nil {
		for _, exec := range e.flush {
			exec.flush()
		}
		for _, f := range e.finished {
			f.job.Finish(f.outcome, now)
		}
		for _, call := range e.calls {
			call()
		}
		for _, t := range e.spent {
			if t.unwatch != nil {
				t.unwatch()
			}
			if t.stopped != nil {
				close(t.stopped)
			}
			*t = task{}
			spareTasks.Put(t)
		}
		clear(e.flush)
		clear(e.finished)
		clear(e.spent)
		e.flush, e.finished, e.spent, e.calls = e.flush[:0], e.finished[:0], e.spent[:0], nil
		spareEffects.Put(e)
	}
	if gone {
		close(s.stopped)
	}
}

func (s *scheduler) later() *effects {
	if s.effects == nil {
		s.effects = spareEffects.Get().(*effects)
	}
	return s.effects
}

func (s *scheduler) flush(m *member) { s.later().flush = append(s.later().flush, m.exec) }

// finish gives an accepted task its outcome, unless it has one, and lets go of it unless it is still running.
func (s *scheduler) finish(t *task, outcome wproto.Outcome) {
	if t.member == nil {
		s.spend(t)
	}
	if t.done {
		return
	}
	if t.done = true; t.nested != nil {
		s.release(t.nested)
	}
	if t.member != nil {
		t.stopped = make(chan struct{})
		t.Linger(t.stopped)
	}
	if s.counters.count(outcome.Error); t.running {
		s.counters.wait.add(t.since.Sub(t.submitted()))
		s.counters.run.add(s.now.Sub(t.since))
	}
	s.emitJob(JobFinished, t, outcome)
	s.later().finished = append(s.later().finished, finished{t.handle, outcome})
	s.active--
	if s.active == 0 && s.ending {
		s.changed = true
	}
}

// spend has t reused after this event.
func (s *scheduler) spend(t *task) {
	if t.task != nil {
		if t.task = nil; t.queueTimer != nil {
			t.queueTimer.Stop()
		}
		if t.children != nil {
			s.stopChildren(t, firmly)
		}
		s.later().spent = append(s.later().spent, t)
	}
}

// shutdown refuses new jobs. The workers stop once the accepted ones are done.
func (s *scheduler) shutdown() {
	s.lock()
	defer s.unlock()
	s.closing, s.ending, s.changed = true, true, true
	s.dropAll(&s.blocked, closed())
}

// drain refuses new jobs, and rejects those that have not started. Nested jobs go on.
func (s *scheduler) drain() {
	s.lock()
	defer s.unlock()
	s.closing, s.drained = true, true
	s.dropAll(&s.blocked, closed())
	for _, m := range s.members {
		s.takeBack(m)
	}
	for s.queue.len > s.queue.nested {
		s.drop(s.queue.last(0), closed())
	}
}

// abort is shutdown, and ends every job.
func (s *scheduler) abort() {
	s.lock()
	defer s.unlock()
	s.closing, s.ending, s.aborted, s.changed = true, true, true, true
	s.dropAll(&s.blocked, closed())
	for _, m := range s.members {
		s.retire(m)
		for _, t := range slices.Clone(m.sent) {
			s.interrupt(t, cancelled("job cancelled: the pool was closed"), firmly)
		}
	}
	s.dropAll(&s.queue, closed())
}

func closed() *wproto.Error { return wire.Errorf(protocol.CodeClosed, "the pool is closed") }

func cancelled(why string) *wproto.Error { return wire.Errorf(protocol.CodeCancelled, "%s", why) }
