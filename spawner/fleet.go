package spawner

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/conn"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

const (
	firstBackoff   = 50 * time.Millisecond
	longestBackoff = 5 * time.Second
	// After this many rounds of failed starts with no worker left, jobs are rejected until one starts again.
	giveUpAfter = 3
	// A worker that dies younger than this, of its own accord, slows the next start as a failed one does.
	infancy = time.Second
)

// fleet is the scheduler's state for starting and stopping workers.
type fleet struct {
	gen          *generation // that workers are started from
	generations  int
	launches     context.Context // ends when no more workers are wanted
	stopLaunches context.CancelFunc

	size       int // how many workers may run jobs at once
	awake      int // how many are wanted; fewer than size after some were stopped for being idle
	members    []*member
	anyWaiting bool // some job may be waiting on the host
	sinceWait  int  // replies since one began to, up to longAgo
	waitDepth  int  // of the most deeply nested job that has
	changed    bool // maintain has something to look at
	commands   commandRoom
	aborted    bool
	gone       bool

	failures int // rounds of failed starts in a row
	flaps    int // deaths in infancy since the last reply
	failedAt time.Time
	backoff  *time.Timer   // set while starts are held back
	broken   *wproto.Error // what jobs get while no worker can start
}

// open starts the first workers, and waits for all of them or the first failure.
func (s *scheduler) open(ctx context.Context, launch launcher) error {
	s.gen.launch = launch
	return s.startAll(ctx, s.gen, s.awake)
}

// maintain starts the workers that are missing, or stops all of them once a closing pool has no job left. It returns
// true, once, when the last has gone.
func (s *scheduler) maintain() (gone bool) {
	if s.queue.len > 0 && s.queue.head.command == nil && s.awake < s.ceiling() {
		s.wakeWorkers()
	}
	if !s.changed || s.gone {
		return false
	}
	defer func() { s.changed = false }()
	if s.aborted || s.ending && s.active == 0 {
		s.stopLaunches()
		if s.backoff != nil {
			s.backoff.Stop()
		}
		for _, m := range s.members {
			s.retire(m)
		}
		s.gone = len(s.members) == 0
		return s.gone
	}
	missing, surplus := s.awake, -s.awake
	for _, m := range s.members {
		if m.stale = m.stale || m.gen.abandoned; m.state <= serving && !m.stale {
			missing--
		}
		if m.state == serving {
			surplus++
		}
	}
	for ; missing > 0 && s.backoff == nil; missing-- {
		s.start(s.gen, nil)
	}
	for ; surplus > 0; surplus-- {
		s.dismiss(s.leastWanted())
	}
	return false
}

// wakeWorkers wants one more worker for each waiting job that none is being started for.
func (s *scheduler) wakeWorkers() {
	waiting := s.queue.len
	for _, m := range s.members {
		if m.state == starting {
			waiting--
		}
	}
	if waiting > 0 {
		s.awake, s.changed = min(s.awake+waiting, s.ceiling()), true
	}
}

// leastWanted returns the serving worker to retire first: a stale one, then an old generation's, then an idle one.
func (s *scheduler) leastWanted() (least *member) {
	worst := -1
	for _, m := range s.members {
		rank := 0
		for _, unwanted := range []bool{m.stale, m.gen != s.gen, len(m.sent) == 0} {
			if rank *= 2; unwanted {
				rank++
			}
		}
		if m.state == serving && rank >= worst {
			least, worst = m, rank
		}
	}
	return least
}

// start adds a worker. If awaited is set, it gets the result in place of the log.
func (s *scheduler) start(gen *generation, awaited chan<- error) {
	m := &member{born: s.now, gen: gen, traits: &traits{}, awaited: awaited}
	s.members = append(s.members, m)
	go s.live(m)
}

// live is one worker's goroutine.
func (s *scheduler) live(m *member) {
	exec, err := m.gen.launch(s.launches)
	if err == nil {
		exec.attach(func(wireID uint64) { s.stalled(m, wireID) },
			func(parent uint64, req wproto.Request) (*wproto.Job, error) { return s.submitNested(m, parent, req) })
	}
	if s.admit(m, exec, err); err != nil {
		return
	}
	weigh := s.weigher(exec)
	s.died(m, exec, exec.run(func(replies []conn.Reply) time.Duration {
		weigh(replies)
		return s.replied(m, replies)
	}))
}

// admit takes the result of a start.
func (s *scheduler) admit(m *member, exec executor, err error) {
	s.lock()
	defer s.unlock()
	s.changed, s.full = true, false
	if m.awaited != nil {
		defer func() { m.awaited <- err }()
	}
	if err != nil {
		s.forget(m)
		s.startFailed(m, err)
		return
	}
	m.exec, m.traits, m.state, m.born = exec, exec.traits(), serving, s.now
	s.counters.started++
	s.notes.log(hclog.Debug, "worker started", "pid", m.pid)
	s.emit(Event{Kind: WorkerStarted, PID: m.pid})
	if m.gen.number > s.gen.number && !m.gen.abandoned {
		s.gen = m.gen
		if s.backoff != nil && s.backoff.Stop() {
			s.backoff = nil
		}
	}
	if m.gen != s.gen {
		s.retire(m)
		return
	}
	s.traits.Store(m.traits)
	s.failures, s.broken = 0, nil
	s.setLimits(m)
}

func (s *scheduler) startFailed(m *member, err error) {
	if s.launches.Err() != nil {
		return
	}
	if m.awaited == nil {
		s.notes.log(hclog.Error, "worker did not start", "error", err.Error())
	}
	s.counters.startFailures++
	if s.emit(Event{Kind: WorkerFailedToStart, Err: err}); m.gen != s.gen {
		return
	}
	if !m.born.Before(s.failedAt) { // workers that were started together fail as one round
		s.failures++
		s.holdStarts()
	}
	start, _ := errors.AsType[*startError](err)
	if s.failures < giveUpAfter && (start == nil || !start.timedOut) {
		return
	}
	refusal := wire.AsError(err, protocol.CodeNoWorker)
	switch {
	case !slices.ContainsFunc(s.members, func(m *member) bool { return m.state == serving }):
		s.broken = refusal
		s.awake = max(s.awake, 1) // no job gets in to ask for a worker now
		s.dropAll(&s.blocked, refusal)
		s.dropAll(&s.queue, refusal)
	case !slices.ContainsFunc(s.members, func(m *member) bool { return m.state == serving && m.waiting < m.slots }):
		for s.queue.nested > 0 { // the only workers that could run them wait for them
			s.drop(s.queue.head, refusal)
		}
	}
}

func (s *scheduler) holdStarts() {
	if s.failedAt = s.now.Add(1); s.backoff != nil {
		return
	}
	delay := min(firstBackoff<<min(s.failures+s.flaps-1, 10), longestBackoff)
	s.backoff = time.AfterFunc(delay/2+rand.N(delay/2), func() {
		s.lock()
		defer s.unlock()
		s.backoff, s.changed = nil, true
	})
}

// died settles the jobs of a worker whose last reply has been read.
func (s *scheduler) died(m *member, exec executor, crash *wproto.Error) {
	s.lock()
	defer s.unlock()
	// A worker can retire between jobs by exiting with 0.
	left := crash.ExitCode != nil && *crash.ExitCode == 0 && m.served > 0
	unexpected := m.state == serving && !left
	m.paused = nil
	if m.killedFor != "" {
		crash.Message += ": " + m.killedFor
	}
	unstarted := s.unsend(m)
	for i, t := range unstarted {
		var loss *wproto.Error
		if wasNext := i == len(unstarted)-1 && len(m.sent) < m.slots; wasNext && m.nextSignal == 0 && !left {
			loss = crash
		}
		s.requeue(t, loss)
	}
	if unexpected && len(m.sent) == 0 && m.served == 0 && s.now.Sub(m.born) < infancy {
		s.flaps++
		s.holdStarts()
	}
	level, exit := hclog.Debug, Event{Kind: WorkerExited, PID: m.pid}
	if clean := crash.ExitCode != nil && *crash.ExitCode == 0 && len(m.sent) == 0; unexpected || !clean {
		if level = hclog.Warn; m.nextSignal != syscall.SIGKILL {
			exit.Err = crash
			s.counters.crashed++
		}
	}
	defer s.emit(exit)
	s.notes.log(level, crash.Message, "running_jobs", len(m.sent))
	for len(m.sent) > 0 {
		t := m.remove(0)
		s.finish(t, m.judge(t, wproto.Outcome{Error: crash}))
	}
	exec.release()
	s.forget(m)
}

func (s *scheduler) forget(m *member) {
	m.exec = nil
	if m.timer != nil {
		m.timer.Stop()
	}
	s.members = slices.DeleteFunc(s.members, func(other *member) bool { return other == m })
	s.changed, s.full = true, false
}
