package cluster

import (
	"runtime"
	"sync"
)

// batcher has many goroutines' messages leave in one write. nats.go flushes as soon as a publisher blocks, so alone
// each would cost a system call here and another in the server.
type batcher struct {
	mu   sync.Mutex
	open *batch // nil when nobody is gathering one
}

type batch struct {
	sends []func()
	sent  chan struct{}
}

// do returns once send has run, along with those of the goroutines that were ready to run. send must not wait for a reply.
func (b *batcher) do(send func()) {
	b.mu.Lock()
	if joined := b.open; joined != nil {
		joined.sends = append(joined.sends, send)
		b.mu.Unlock()
		<-joined.sent
		return
	}
	own := &batch{sends: []func(){send}, sent: make(chan struct{})}
	b.open = own
	b.mu.Unlock()
	runtime.Gosched()
	b.mu.Lock()
	b.open = nil
	b.mu.Unlock()
	for _, send := range own.sends {
		send()
	}
	close(own.sent)
}
