package spawner

import (
	"sync"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/sched"
)

// Every event is given to the scheduler between lock and unlock. Nothing in between blocks, or calls the user's code:
// the actions that do are kept as chores, and done by whoever unlocks.

func (p *Pool) lock() { p.lockAt(time.Now()) }

func (p *Pool) lockAt(now time.Time) {
	p.mu.Lock()
	p.sched.SetTime(now.Sub(p.epoch))
	if now.After(p.now) {
		p.now = now
	}
}

// unlock has the scheduler decide, and then does the chores.
func (p *Pool) unlock() {
	p.sched.Decide()
	c, now := p.chores, p.now
	p.chores = nil
	p.mu.Unlock()
	if c != nil {
		c.do(now)
	}
}

// timeOf converts one of the scheduler's times.
func (p *Pool) timeOf(t sched.Time) time.Time { return p.epoch.Add(t) }

// chores is what has to be done once the lock is released.
type chores struct {
	workers  []*worker // whose outbox this goroutine is to empty
	finished []finished
	released []*task
	calls    []func()
}

type finished struct {
	job     *handle
	outcome wproto.Outcome
}

var spareChores = sync.Pool{New: func() any { return new(chores) }}

func (p *Pool) choresLocked() *chores {
	if p.chores == nil {
		p.chores = spareChores.Get().(*chores)
	}
	return p.chores
}

// afterUnlock has f called once the lock is released.
func (p *Pool) afterUnlock(f func()) {
	c := p.choresLocked()
	c.calls = append(c.calls, f)
}

func (c *chores) do(now time.Time) {
	for _, w := range c.workers {
		w.emptyOutbox()
	}
	for _, f := range c.finished {
		f.job.Finish(f.outcome, now)
	}
	for _, t := range c.released {
		t.release()
	}
	for _, call := range c.calls {
		call()
	}
	c.workers, c.finished, c.released, c.calls = emptied(c.workers), emptied(c.finished), emptied(c.released), nil
	spareChores.Put(c)
}

// emptied returns s for reuse, holding on to nothing.
func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}
