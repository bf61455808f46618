package spawner

import (
	"slices"
	"time"
)

const (
	// wakeCost is about the CPU time that it takes to hand one job to a sleeping worker and get its reply.
	wakeCost = 100 * time.Microsecond
	// tick is how often a narrow pool is looked at while jobs wait.
	tick = time.Millisecond
	// lull is the debt at which it starts to widen.
	lull = 2 * tick
	// The bounds on how many replies a pool takes at full width before it tries narrowing.
	soonest, latest = 64, 16 << 10
)

// narrowing keeps a pool that has more workers than CPUs to one worker for each CPU, for as long as its jobs take less
// time than waking another would. Those few then get their jobs in batches.
//
// When workers wait for a CPU, the time to a reply says nothing of a job's length. So a busy pool simply tries. Each
// tick that finds a worker in mid-job while others wait adds to a debt, and replies pay it off. Each failure doubles
// the gap before the next try.
type narrowing struct {
	cpus    int
	narrow  bool
	debt    time.Duration
	ticking bool
	heard   time.Time // the last reply

	gap     int // replies
	replies int
	since   time.Time // the first of those
}

// width returns how many workers should run jobs now. From lull on it grows fourfold with each tick of debt, so that a
// hiccup does not wake every worker.
func (s *scheduler) width() int {
	if !s.narrow {
		return s.size
	}
	const most = 20
	return min(s.cpus<<min(max(s.debt-lull+tick, 0)/tick*2, most), s.size)
}

// countReplies narrows a pool whose replies come fast, and credits them to one that is narrow.
func (s *scheduler) countReplies(n int) {
	if s.heard = s.now; s.size <= s.cpus {
		s.narrow = false
		return
	}
	worth := wakeCost / time.Duration(s.cpus)
	if s.replies += n; s.narrow {
		if s.debt = max(s.debt-time.Duration(n)*worth, 0); s.replies >= 16*soonest {
			s.gap, s.replies = max(s.gap/2, soonest), 0
		}
	} else if s.replies >= s.gap {
		const slack = 8 // at full width, the same jobs can be this much slower
		s.narrow = s.now.Sub(s.since) < slack*worth*time.Duration(s.replies)
		s.replies, s.since, s.debt = 0, s.now, 0
	}
}

// owe adds to a narrow pool's debt.
func (s *scheduler) owe(d time.Duration) {
	if !s.narrow {
		return
	}
	if s.debt, s.full = s.debt+d, false; s.width() == s.size {
		s.narrow, s.gap, s.replies, s.since = false, min(2*s.gap, latest), 0, s.now
	}
}

func (s *scheduler) crowded() bool { return s.narrow && s.active > s.cpus }

// watchWidth sets the next tick, if one is needed.
func (s *scheduler) watchWidth() {
	if s.ticking || !s.crowded() {
		return
	}
	s.ticking = true
	time.AfterFunc(tick, func() {
		s.lock()
		defer s.unlock()
		s.ticking, s.full = false, false
		midJob := func(m *member) bool { return m.busy() && m.exec.midJob(len(m.sent)) }
		if s.crowded() && (s.now.Sub(s.heard) > patience || slices.ContainsFunc(s.members, midJob)) {
			s.owe(tick)
		}
	})
}
