package spawner

import (
	"fmt"
	"math/rand/v2"
	"syscall"
	"time"
)

// enforceMemoryLimit kills a worker that is over the limit.
func (w *worker) enforceMemoryLimit() {
	p := w.pool
	used := w.process.memory()
	if used <= p.cfg.MemoryLimit {
		return
	}
	p.lock()
	p.sched.OverMemory(w.Worker, fmt.Sprintf("it used %d bytes, over the memory limit of %d", used, p.cfg.MemoryLimit))
	p.unlock()
	_ = w.process.signal(syscall.SIGKILL) // it may have ended already
}

// sizeCheck tells, between jobs, whether a worker has grown too large to be given more. Whoever reads its replies uses it.
type sizeCheck struct {
	limit int64 // 0 for none
	last  time.Time
}

func newSizeCheck(cfg *Config) sizeCheck {
	limit := cfg.Recycle.Memory
	if hard := cfg.MemoryLimit; hard > 0 && (limit == 0 || hard < limit) {
		limit = hard
	}
	return sizeCheck{limit: limit - rand.Int64N(limit/20+1)} // so that the workers do not all reach it together
}

// excess returns the resident bytes of a process that is over the limit, and otherwise 0. It looks at most once a
// millisecond.
func (s *sizeCheck) excess(p process) int64 {
	if s.limit == 0 || time.Since(s.last) < time.Millisecond {
		return 0
	}
	s.last = time.Now()
	if used := p.memory(); used > s.limit {
		return used
	}
	return 0
}
