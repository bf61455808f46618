package spawner

import (
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

const (
	notesBudget = 8 << 20
	noteCost    = 128 // bytes, beside its text
)

// notes calls the user's code in order, on a goroutine of its own, so that nothing in the pool waits for it.
type notes struct {
	logger hclog.Logger

	mu      sync.Mutex
	queue   []func()
	bytes   int
	dropped int
	idle    chan struct{} // set while the goroutine runs, and closed when it ends
}

func (n *notes) log(level hclog.Level, msg string, args ...any) {
	if level < n.logger.GetLevel() {
		return
	}
	size := len(msg)
	for _, arg := range args {
		if s, ok := arg.(string); ok {
			size += len(s)
		}
	}
	n.post(size, func() { n.logger.Log(level, msg, args...) })
}

// post queues f, which holds about size bytes, or drops it if too much is queued.
func (n *notes) post(size int, f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.bytes > notesBudget {
		n.dropped++
		return
	}
	n.queue, n.bytes = append(n.queue, f), n.bytes+size+noteCost
	if n.idle == nil {
		n.idle = make(chan struct{})
		go n.run()
	}
}

func (n *notes) run() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for len(n.queue) > 0 {
		queue, dropped := n.queue, n.dropped
		n.queue, n.bytes, n.dropped = nil, 0, 0
		n.mu.Unlock()
		for _, f := range queue {
			f()
		}
		if dropped > 0 {
			n.logger.Warn("the logger fell behind", "dropped", dropped)
		}
		n.mu.Lock()
	}
	close(n.idle)
	n.idle = nil
}

// flush waits for the queue to empty. The wait has a limit because the caller may be the very code that is called.
func (n *notes) flush(limit time.Duration) {
	n.mu.Lock()
	idle := n.idle
	n.mu.Unlock()
	if idle != nil {
		select {
		case <-idle:
		case <-time.After(limit):
		}
	}
}
