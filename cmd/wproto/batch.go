package main

import (
	"io"
	"sync"
	"time"
)

const (
	bufferSize = 64 << 10
	linger     = 20 * time.Millisecond // the longest that bytes wait in the buffer for others to join them
)

// batch is a buffer that empties itself when it is full, and otherwise soon.
type batch struct {
	to       io.Writer
	broken   func() // called at the first failed write
	caughtUp func() // if set, called with mu held when linger has passed

	mu    sync.Mutex
	buf   []byte
	timer *time.Timer // set from a write until linger has passed
	err   error
}

// add calls extend, with mu held, to append to the buffer. What it appends is written in one piece.
func (b *batch) add(extend func([]byte) []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.buf = extend(b.buf)
	if len(b.buf) >= bufferSize {
		b.flush()
	}
	if b.timer == nil {
		b.timer = time.AfterFunc(linger, b.catchUp)
	}
}

func (b *batch) catchUp() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.timer != nil { // not closed meanwhile
		b.timer = nil
		b.flush()
		if b.caughtUp != nil {
			b.caughtUp()
		}
	}
}

func (b *batch) flush() {
	if b.err == nil && len(b.buf) > 0 {
		_, b.err = b.to.Write(b.buf)
		if b.err != nil {
			b.broken()
		}
	}
	b.buf = b.buf[:0]
}

// close writes what is left, and returns the first write error.
func (b *batch) close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.timer = nil
	b.flush()
	return b.err
}
