package spawner

import (
	"sync"
	"time"
)

const (
	backlogBudget = 8 << 20
	callCost      = 128               // bytes, beside what a call holds
	dearestCall   = backlogBudget / 8 // one large value proves no one slow
)

// backlog calls the user's code in order, on a goroutine of its own, so that nothing in the pool waits for it. It drops
// calls only while it is over its budget and has been waiting for lag.
type backlog struct {
	lag    time.Duration
	report func(dropped int) // is called on that goroutine

	mu      sync.Mutex
	queue   []func()
	since   time.Time // when the first in queue was posted
	bytes   int
	dropped int
	idle    chan struct{} // set while the goroutine runs, and closed when it ends
}

// post queues f, which holds about size bytes.
func (b *backlog) post(size int, f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.bytes > backlogBudget && time.Since(b.since) >= b.lag {
		b.dropped++
		return
	}
	if len(b.queue) == 0 {
		b.since = time.Now()
	}
	b.queue, b.bytes = append(b.queue, f), b.bytes+min(size+callCost, dearestCall)
	if b.idle == nil {
		b.idle = make(chan struct{})
		go b.run()
	}
}

func (b *backlog) run() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.queue) > 0 {
		queue, dropped := b.queue, b.dropped
		b.queue, b.bytes, b.dropped = nil, 0, 0
		b.mu.Unlock()
		for i, f := range queue {
			queue[i] = nil
			f()
		}
		if dropped > 0 {
			b.report(dropped)
		}
		b.mu.Lock()
	}
	close(b.idle)
	b.idle = nil
}

// flush waits for the queue to empty, or for the deadline.
func (b *backlog) flush(deadline time.Time) {
	b.mu.Lock()
	idle := b.idle
	b.mu.Unlock()
	if idle != nil {
		select {
		case <-idle:
		case <-time.After(time.Until(deadline)):
		}
	}
}
