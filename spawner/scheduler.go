package spawner

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/peer"
	"github.com/wproto/wproto/protocol"
)

// scheduler decides which job runs where, and when a worker starts or stops. It does no I/O of its own.
//
// Every event is handled between lock and unlock. An event only changes the state; unlock then draws the consequences.
type scheduler struct {
	cfg     Config
	notes   *notes
	lastID  atomic.Uint64
	traits  atomic.Pointer[traits] // of the newest worker
	stopped chan struct{}          // closed once the pool is closed and has no worker left

	mu      sync.Mutex // guards the rest, and all tasks and members
	now     time.Time  // when it was locked
	queue   queue      // accepted, and waiting for a worker
	blocked queue      // waiting for room in the queue
	active  int        // accepted, and without an outcome
	closing bool
	fleet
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
	s := &scheduler{cfg: cfg, notes: &notes{logger: cfg.Logger}, stopped: make(chan struct{})}
	s.size, s.awake, s.gen, s.generations = cfg.Workers, cfg.StartWorkers, &generation{number: 1}, 1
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
		s.counters.wait.add(t.since.Sub(t.submitted))
		s.counters.run.add(s.now.Sub(t.since))
	}
	s.emitJob(JobFinished, t, outcome)
	s.later().finished = append(s.later().finished, finished{t.handle, outcome})
	if s.active--; s.active == 0 && s.closing {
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

func (s *scheduler) submit(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	now := time.Now()
	t := spareTasks.Get().(*task)
	h := &handle{s: s, task: t}
	h.Init(s.lastID.Add(1), now, h)
	t.handle, t.req, t.submitted = h, req, now
	t.deadline, _ = ctx.Deadline()
	if t.req.Depth = min(max(req.Depth, 0), s.cfg.MaxDepth); req.Depth > 0 {
		if n, _ := ctx.Value(nestedKey{}).(*nestedJob); n != nil && n.parent.s == s {
			t.nested = n
		}
	}
	if err := s.prepare(t); err != nil {
		s.lock()
		defer s.unlock()
		s.counters.count(err)
		return nil, err
	}
	if ctx.Done() != nil {
		t.unwatch = context.AfterFunc(ctx, func() { s.abandon(ctx, h) })
	}

	s.lockAt(now)
	if t.req.QueueTimeout > 0 {
		t.queueTimer = time.AfterFunc(t.req.QueueTimeout, func() { s.expire(h) })
	}
	admitted, refusal := s.enter(t)
	var err error
	if refusal != nil {
		err = refusal
		s.counters.count(refusal)
		s.spend(t)
	} else if t.nested != nil {
		s.adopt(t.nested)
	} else if s.active == 1 {
		if s.dispatch(); t.member != nil && t.member.served > 0 && t.member.pace < quick {
			h.lone = t.member.exec
		}
	}
	s.unlock()
	if admitted != nil {
		err = <-admitted
	}
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	return h.Job(), nil
}

// prepare fits a request to the pool and its workers, or returns why it cannot be sent.
func (s *scheduler) prepare(t *task) *wproto.Error {
	req, workers := &t.req, s.traits.Load()
	req.Timeout, req.QueueTimeout = limit(req.Timeout, s.cfg.Timeout), limit(req.QueueTimeout, s.cfg.QueueTimeout)
	if t.output = req.WantsOutput(); req.Method == wproto.RunCommand {
		var err *wproto.Error
		if t.command, err = parseCommand(req.Params); err != nil || !t.output {
			return err
		}
		return t.RouteOutput(req)
	}
	if workers.slots == 0 {
		return peer.Errorf(protocol.CodeUnavailable, "the pool has no worker command, so it runs only commands, and not %q", req.Method)
	}
	if !workers.blobs {
		req.Params = req.Params.Inline()
	}
	sent := t.outgoing(t.submitted)
	if err := peer.Check(sent, workers.limits); err != nil {
		return err
	}
	if t.size = peer.Size(sent); !t.output {
		return nil
	}
	if !workers.output {
		return peer.Errorf(protocol.CodeUnavailable, "the job asks for its output, which these workers cannot give: "+
			"that takes an SDK worker whose private pipes, stdout and stderr lead straight to the host")
	}
	return t.RouteOutput(req)
}

// enter accepts t, refuses it, or returns a channel that tells which it has done.
func (s *scheduler) enter(t *task) (<-chan error, *wproto.Error) {
	switch {
	case t.verdict != nil:
		return nil, t.verdict
	case s.closing && (t.req.Depth == 0 || s.aborted || s.active == 0): // an accepted job may need its children to finish
		return nil, closed()
	case s.broken != nil && t.command == nil:
		return nil, s.broken
	case t.req.Depth > 0 && s.queue.nested >= s.cfg.Queue, t.req.Depth == 0 && s.queueFull() && t.req.NoWait:
		return nil, peer.Errorf(protocol.CodeQueueFull, "the queue is full, at its limit of %d jobs", s.cfg.Queue)
	case t.req.Depth == 0 && s.queueFull():
		t.admitted = make(chan error, 1)
		s.blocked.pushBack(t)
		return t.admitted, nil
	}
	s.accept(t)
	return nil, nil
}

func (s *scheduler) queueFull() bool { return s.queue.len-s.queue.nested >= s.cfg.Queue }

func (s *scheduler) accept(t *task) {
	s.full = s.full && t.req.Depth == 0 // it may become the head, and need less than the last one
	s.queue.pushBack(t)
	s.active++
}

// admitBlocked moves callers into the queue as far as there is room, and reports whether any moved.
func (s *scheduler) admitBlocked() (moved bool) {
	for s.blocked.len > 0 && !s.queueFull() {
		t := s.blocked.remove(s.blocked.head)
		s.accept(t)
		close(t.admitted)
		moved = true
	}
	return moved
}

// drop ends a task that waits in either line.
func (s *scheduler) drop(t *task, why *wproto.Error) {
	line := t.line
	s.full = false // it may have been waiting for a worker to itself
	if line.remove(t); line == &s.blocked {
		t.admitted <- why
		s.counters.count(why)
		s.spend(t)
	} else {
		s.finish(t, wproto.Outcome{Error: why})
	}
}

func (s *scheduler) dropAll(line *queue, why *wproto.Error) {
	for line.len > 0 {
		s.drop(line.head, why)
	}
}

// drain refuses new jobs. The workers stop once the accepted ones are done.
func (s *scheduler) drain() {
	s.lock()
	defer s.unlock()
	s.closing, s.changed = true, true
	s.dropAll(&s.blocked, closed())
}

// abort is drain, and ends every job.
func (s *scheduler) abort() {
	s.drain()
	s.lock()
	defer s.unlock()
	s.aborted, s.changed = true, true
	for _, m := range s.members {
		s.retire(m)
		for _, t := range slices.Clone(m.sent) {
			s.interrupt(t, cancelled("job cancelled: the pool was closed"), firmly)
		}
	}
	s.dropAll(&s.queue, closed())
}

// limit returns a job's own limit, or else the pool's.
func limit(own, pools time.Duration) time.Duration { return cmp.Or(max(own, 0), max(pools, 0)) }

func closed() *wproto.Error { return peer.Errorf(protocol.CodeClosed, "the pool is closed") }

func cancelled(why string) *wproto.Error { return peer.Errorf(protocol.CodeCancelled, "%s", why) }
