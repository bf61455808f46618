package spawner

import (
	"syscall"
	"time"
)

type state uint8

const (
	starting state = iota
	serving
	retiring // gets no more jobs
	stopping // has had its input closed
)

// member is the scheduler's record of a worker.
type member struct {
	state state
	exec  process // nil while starting
	*traits
	gen     *generation
	born    time.Time
	awaited chan<- error // gets the result of its start

	sent    []*task // unanswered and not taken back, in wire order; the first slots of them are running
	staged  int     // how many at the end of sent have yet to be written
	bytes   int     // their total size
	owed    int     // taken back and unanswered; no ticket is issued meanwhile
	waiting int     // how many in sent wait on the host
	served  int     // jobs answered

	owedBy    time.Time     // when it is given up on, if it has no job and still owes replies
	lastReply time.Time     // or when it got a job while idle
	pace      time.Duration // the recent time between replies

	stale      bool // a replacement is wanted
	staleAfter int  // jobs
	staleAt    time.Time
	maxJobs    int
	weighedAt  time.Time
	killedFor  string  // why the host killed it outright
	paused     *handle // the job that it was stopped for

	nextSignal syscall.Signal // 0 until it is being stopped
	signalAt   time.Time

	timer  *time.Timer
	wakeAt time.Time // when timer fires, if it is set
	readBy time.Time // after a suspension of the host, when what it wrote meanwhile must have been read
}

// open reports whether m can be sent jobs.
func (m *member) open() bool {
	return m.state == serving && m.owed == 0 && m.paused == nil && m.served+len(m.sent) < m.maxJobs &&
		(len(m.sent) == 0 || !m.needsAll(m.sent[0]))
}

// needsAll reports whether t must have m to itself.
func (m *member) needsAll(t *task) bool {
	return m.alone && t.output || t.command != nil || t.strikes > 0
}

// busy reports whether m counts toward the pool's size.
func (m *member) busy() bool { return min(len(m.sent), m.slots) > m.waiting }

func (m *member) running() []*task { return m.sent[:min(len(m.sent), m.slots)] }

// find returns the index in sent of a wire id, or -1.
func (m *member) find(wireID uint64) int {
	for i, t := range m.sent {
		if t.wireID == wireID {
			return i
		}
	}
	return -1
}

// remove takes the task at index i out of sent. Near the front, that is cheap.
func (m *member) remove(i int) *task {
	t := m.sent[i]
	copy(m.sent[1:], m.sent[:i])
	if m.sent[0] = nil; len(m.sent) == 1 {
		m.sent = m.sent[:0]
	} else {
		m.sent = m.sent[1:]
	}
	return m.disown(t)
}

// pop takes the last task out of sent.
func (m *member) pop() *task {
	last := len(m.sent) - 1
	t := m.sent[last]
	m.sent[last], m.sent = nil, m.sent[:last]
	return m.disown(t)
}

func (m *member) disown(t *task) *task {
	if m.bytes -= t.size; t.waiting {
		m.waiting--
	}
	t.member, t.waiting, t.yieldAt = nil, false, time.Time{}
	return t
}
