package spawner

import "time"

const (
	// extraIdle is how long a worker beyond the pool's size stays once it has nothing to do.
	extraIdle = 5 * time.Second
	// briefStall is how long a job can wait for its reader and keep its slot. The fastest readers also fall behind.
	briefStall = 10 * time.Millisecond
	// longAgo is the number of replies after which a job's wait no longer counts.
	longAgo = 1 << 20
)

// stalled is called when a job on m may have run out of credit, or got more.
func (s *scheduler) stalled(m *member, wireID uint64) {
	s.lock()
	defer s.unlock()
	i := m.find(wireID)
	if i < 0 {
		return
	}
	t := m.sent[i]
	if !m.exec.stalled(wireID) {
		t.yieldAt = time.Time{}
	} else if t.yieldAt.IsZero() {
		t.yieldAt = s.now.Add(briefStall)
	}
	s.reviewWaiting(t)
}

// reviewWaiting frees the slot of a job that waits on the host, or takes it again. The job keeps its process.
func (s *scheduler) reviewWaiting(t *task) {
	m := t.member
	if m == nil {
		return
	}
	waiting := len(t.children) > 0 || s.due(m, t.yieldAt)
	if waiting == t.waiting {
		return
	}
	if t.waiting = waiting; !waiting {
		m.waiting--
		return
	}
	m.waiting++
	s.full, s.anyWaiting, s.sinceWait, s.waitDepth = false, true, 0, max(s.waitDepth, t.req.Depth)
	if len(m.sent) > m.slots {
		s.takeBack(m)
	}
}

// trust returns how many jobs like t may be sent ahead to one worker. Those behind a job that waits must be taken back, so
// it is fewer the more often that happens.
func (s *scheduler) trust(t *task) int {
	if t.req.Depth > s.waitDepth {
		return longAgo
	}
	return s.sinceWait / 4
}

// ceiling returns how many workers the pool may have now: one more for each whose jobs all wait. Once jobs nest, half of
// that allowance is kept for the nested ones, so that a long queue of parents cannot use it up.
func (s *scheduler) ceiling() int {
	if !s.anyWaiting {
		return s.size
	}
	extra, allowance := 0, s.cfg.MaxWaiting
	s.anyWaiting = false
	for _, m := range s.members {
		if s.anyWaiting = s.anyWaiting || m.waiting > 0; m.state == serving && m.waiting > 0 && !m.busy() {
			if extra++; len(m.sent[0].children) > 0 && s.queue.nested == 0 {
				allowance = max(s.cfg.MaxWaiting/2-s.size, 0)
			}
		}
	}
	return s.size + min(extra, allowance)
}

func (s *scheduler) waitingWorkers() (n int) {
	for _, m := range s.members {
		n += min(m.waiting, 1)
	}
	return n
}
