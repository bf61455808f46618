// Package peer is one two-way wproto connection: the only client ([Client], and [Link] around it for a host) and the
// only serving loop ([Server]) on the Go side.
package peer

import (
	"io"
	"sync"

	"github.com/wproto/wproto/protocol"
)

// Writer writes whole messages for many goroutines. Messages that are put while a write is under way share the next.
type Writer struct {
	dst   io.WriteCloser
	try   func([]byte) int // writes without blocking, if dst can
	trace func(line []byte)

	mu      sync.Mutex
	idle    sync.Cond
	pending []byte
	spare   []byte
	busy    bool // some goroutine is writing, and will also write what is pending
	closing bool
	broken  bool
}

func newWriter(dst io.WriteCloser) *Writer {
	w := &Writer{dst: dst}
	w.idle.L = &w.mu
	if t, ok := dst.(interface{ TryWrite([]byte) int }); ok {
		w.try = t.TryWrite
	}
	return w
}

// put adds a message to the next write.
func (w *Writer) put(m *protocol.Message) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.broken || w.closing {
		return
	}
	start := len(w.pending)
	w.pending = append(m.Append(w.pending), '\n')
	if w.trace != nil {
		w.trace(w.pending[start : len(w.pending)-1])
	}
}

func (w *Writer) putLine(line []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pending = append(append(w.pending, line...), '\n')
}

// Flush starts writing and does not block. The caller writes what fits at once, since handing over to another
// goroutine would add a third to a round trip.
func (w *Writer) Flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.busy {
		return
	}
	if data, n := w.writeNow(); n < len(data) {
		go w.finish(data, n)
	}
}

func (w *Writer) finish(data []byte, offset int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.drain(data, offset)
}

// sync returns once all that was put has been written, or the other side has gone.
func (w *Writer) sync() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.busy {
		w.idle.Wait()
	}
	if data, n := w.writeNow(); n < len(data) {
		w.drain(data, n)
	}
}

// Close closes the stream after what was put, at the next Flush.
func (w *Writer) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closing = true
}

// writeNow writes what it can without blocking. If data is left from offset on, the caller must drain it. Like the
// methods below, it is called with mu held.
func (w *Writer) writeNow() (data []byte, offset int) {
	for len(w.pending) > 0 {
		if data = w.take(); w.try == nil {
			return data, 0
		}
		w.mu.Unlock()
		offset = w.try(data)
		w.mu.Lock()
		if offset < len(data) {
			return data, offset
		}
		w.recycle(data)
	}
	w.rest()
	return nil, 0
}

// drain writes data from offset, and then whatever is pending.
func (w *Writer) drain(data []byte, offset int) {
	for ; len(data) > 0; data, offset = w.take(), 0 {
		w.mu.Unlock()
		_, err := w.dst.Write(data[offset:])
		w.mu.Lock()
		w.broken = w.broken || err != nil
		if w.recycle(data); len(w.pending) == 0 {
			break
		}
	}
	w.rest()
}

func (w *Writer) take() (data []byte) {
	data, w.pending, w.spare, w.busy = w.pending, w.spare, nil, true
	return data
}

func (w *Writer) recycle(data []byte) {
	const keep = 1 << 20
	if cap(data) <= keep {
		w.spare = data[:0]
	}
}

func (w *Writer) rest() {
	w.busy = false
	w.idle.Broadcast()
	if w.closing {
		_ = w.dst.Close()
	}
}
