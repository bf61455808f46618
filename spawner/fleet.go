package spawner

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/peer"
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
	launch       launcher
	launches     context.Context // ends when no more workers are wanted
	stopLaunches context.CancelFunc

	size    int
	members []*member
	changed bool // maintain has something to look at
	aborted bool
	gone    bool

	failures int // rounds of failed starts in a row
	flaps    int // deaths in infancy since the last reply
	failedAt time.Time
	backoff  *time.Timer   // set while starts are held back
	broken   *wproto.Error // what jobs get while no worker can start
}

// open starts the first workers, and waits for all of them or the first failure.
func (s *scheduler) open(ctx context.Context, launch launcher) error {
	results := make(chan error, s.size)
	s.lock()
	s.launch = launch
	for range s.size {
		s.start(launch, results)
	}
	s.unlock()
	for range cap(results) {
		select {
		case err := <-results:
			if err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// maintain starts the workers that are missing, or stops all of them once a closing pool has no job left. It returns
// true, once, when the last has gone.
func (s *scheduler) maintain() (gone bool) {
	if !s.changed || s.gone {
		return false
	}
	defer func() { s.changed = false }()
	if s.aborted || s.closing && s.active == 0 {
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
	missing := s.size
	for _, m := range s.members {
		if m.state <= serving {
			missing--
		}
	}
	for ; missing > 0 && s.backoff == nil; missing-- {
		s.start(s.launch, nil)
	}
	return false
}

// start adds a worker. If awaited is set, it gets the result in place of the log.
func (s *scheduler) start(launch launcher, awaited chan<- error) {
	m := &member{born: s.now, traits: &traits{}, awaited: awaited}
	s.members = append(s.members, m)
	go s.live(m, launch)
}

// live is one worker's goroutine.
func (s *scheduler) live(m *member, launch launcher) {
	exec, err := launch(s.launches)
	if s.admit(m, exec, err); err == nil {
		s.died(m, exec.run(func(replies []peer.Reply) bool { return s.replied(m, replies) }))
	}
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
	s.traits.Store(m.traits)
	s.failures, s.broken = 0, nil
	s.notes.log(hclog.Debug, "worker started", "pid", m.pid)
}

func (s *scheduler) startFailed(m *member, err error) {
	if s.launches.Err() != nil {
		return
	}
	if m.awaited == nil {
		s.notes.log(hclog.Error, "worker did not start", "error", err.Error())
	}
	if !m.born.Before(s.failedAt) { // workers that were started together fail as one round
		s.failures++
		s.holdStarts()
	}
	start, _ := errors.AsType[*startError](err)
	anyServing := slices.ContainsFunc(s.members, func(m *member) bool { return m.state == serving })
	if !anyServing && (s.failures >= giveUpAfter || start != nil && start.timedOut) {
		s.broken = peer.AsError(err, protocol.CodeNoWorker)
		s.dropAll(&s.blocked, s.broken)
		s.dropAll(&s.queue, s.broken)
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
func (s *scheduler) died(m *member, crash *wproto.Error) {
	s.lock()
	defer s.unlock()
	unexpected := m.state == serving
	unstarted := s.unsend(m)
	for i, t := range unstarted {
		s.requeue(t, unexpected && i == len(unstarted)-1 && len(m.sent) < m.slots, crash)
	}
	if unexpected && len(m.sent) == 0 && m.served == 0 && s.now.Sub(m.born) < infancy {
		s.flaps++
		s.holdStarts()
	}
	level := hclog.Debug
	if unexpected || len(m.sent) > 0 || crash.ExitCode == nil || *crash.ExitCode != 0 {
		level = hclog.Warn
	}
	s.notes.log(level, crash.Message, "running_jobs", len(m.sent))
	for len(m.sent) > 0 {
		t := m.remove(0)
		s.finish(t, m.judge(t, wproto.Outcome{Error: crash}))
	}
	m.exec.release()
	s.forget(m)
}

func (s *scheduler) forget(m *member) {
	if m.exec = nil; m.timer != nil {
		m.timer.Stop()
	}
	s.members = slices.DeleteFunc(s.members, func(other *member) bool { return other == m })
	s.changed, s.full = true, false
}
