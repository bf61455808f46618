package spawner

import (
	"fmt"
	"math"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/wproto/wproto/internal/conn"
)

const (
	// A busy worker's memory is read this often for the hard limit, and at most this often for recycling.
	memoryWatch = 20 * time.Millisecond
	memoryCheck = time.Millisecond
)

// jittered takes up to a fifth off a limit, so that workers that started together do not reach it together.
func jittered[T int | time.Duration](limit T) T { return limit - rand.N(limit/5+1) }

// setLimits gives a new worker its own limits.
func (s *scheduler) setLimits(m *member) {
	m.maxJobs, m.staleAfter, m.lastReply = math.MaxInt, math.MaxInt, s.now
	if jobs := s.cfg.Recycle.Jobs; jobs > 0 {
		m.maxJobs, m.staleAfter = jobs, jittered(jobs)
	}
	if age := s.cfg.Recycle.Age; age > 0 {
		m.staleAt = s.now.Add(jittered(age))
	}
	s.reviewLife(m)
}

// outdate has a replacement started for m, which serves until that is ready.
func (s *scheduler) outdate(m *member) {
	if !m.stale {
		m.stale, s.changed = true, true
	}
}

// reviewLife does what is due for m's age, idleness and memory.
func (s *scheduler) reviewLife(m *member) {
	if !m.stale && s.due(m, m.staleAt) {
		s.outdate(m)
	}
	if limit := s.idleLimit(); limit > 0 && m.state == serving && len(m.sent) == 0 && s.due(m, m.lastReply.Add(limit)) {
		s.awake--
		s.retire(m)
	}
	if s.cfg.MemoryLimit > 0 && len(m.sent) > 0 && s.due(m, m.weighedAt.Add(memoryWatch)) {
		m.weighedAt = s.now
		s.wake(m, s.now.Add(memoryWatch))
		go s.enforceMemoryLimit(m, m.exec)
	}
}

// idleLimit returns how long a worker may be idle, or 0 if none is to be stopped.
func (s *scheduler) idleLimit() time.Duration {
	switch {
	case s.awake > s.size:
		return extraIdle
	case s.awake > s.cfg.MinWorkers:
		return s.cfg.IdleTimeout
	}
	return 0
}

func (s *scheduler) enforceMemoryLimit(m *member, exec process) {
	used := exec.memory()
	if used <= s.cfg.MemoryLimit {
		return
	}
	s.lock()
	defer s.unlock()
	if m.exec != nil {
		m.killedFor = fmt.Sprintf("it used %d bytes, over the memory limit of %d", used, s.cfg.MemoryLimit)
		m.state, s.changed = max(m.state, retiring), true // its tickets stay, to show whether a request was being read
		_ = exec.signal(syscall.SIGKILL)                  // it may have ended already
	}
}

// weigher returns a function that retires a worker with the last of its replies, if it has grown too large.
func (s *scheduler) weigher(exec executor) func([]conn.Reply) {
	limit := s.cfg.Recycle.Memory
	if hard := s.cfg.MemoryLimit; hard > 0 && (limit <= 0 || hard < limit) {
		limit = hard
	}
	if limit <= 0 {
		return func([]conn.Reply) {}
	}
	limit -= rand.Int64N(limit/20 + 1)
	var last time.Time
	return func(replies []conn.Reply) {
		if time.Since(last) < memoryCheck {
			return
		}
		last = time.Now()
		if used := exec.memory(); used > limit {
			replies[len(replies)-1].Retire = true
			s.notes.log(hclog.Debug, "worker recycled for its memory", "pid", exec.traits().pid, "bytes", used)
		}
	}
}
