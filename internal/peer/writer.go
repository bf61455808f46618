// Package peer is one two-way wproto connection: the only client ([Client], and [Link] around it for a host) and the
// only serving loop ([Server]) on the Go side.
package peer

import (
	"io"
	"sync"

	"github.com/wproto/wproto/internal/proc"
	"github.com/wproto/wproto/protocol"
)

// large is the size of a message that makes its pipe worth growing. Linux rations the memory for that.
const large = 128 << 10

// Writer writes whole messages for many goroutines. Messages that are put while a write is under way share the next.
type Writer struct {
	dst   io.WriteCloser
	try   func([]byte) int // writes without blocking, if dst can
	grow  func()           // makes dst hold more, if it can
	trace func(line []byte)

	mu       sync.Mutex
	idle     sync.Cond
	chunks   [][]byte // come before pending; large blobs are among them, uncopied
	pending  []byte
	borrowed bool // what is being written is a chunk
	spare    []byte
	busy     bool // some goroutine is writing, and will also write what is pending
	closing  bool
	broken   bool
}

func newWriter(dst io.WriteCloser) *Writer {
	w := &Writer{dst: dst}
	w.idle.L = &w.mu
	if pipe, ok := dst.(*proc.Sink); ok {
		w.try, w.grow = pipe.TryWrite, pipe.Grow
	}
	return w
}

// put adds a message to the next write, and returns the bytes of its line and its blobs.
func (w *Writer) put(m *protocol.Message) (size int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.broken || w.closing {
		return 0
	}
	start := len(w.pending)
	w.pending = append(m.Append(w.pending), '\n')
	if w.trace != nil {
		w.trace(w.pending[start : len(w.pending)-1])
	}
	size = len(w.pending) - 1 - start
	_, blobs := m.Payload.Parts()
	for _, b := range blobs {
		if size += b.Size; b.Size < large/4 {
			w.pending = append(w.pending, b.Data...)
		} else {
			w.chunks, w.pending = append(w.chunks, w.pending, b.Data), nil
		}
	}
	if size >= large && w.grow != nil {
		w.grow()
	}
	return size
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

// sync returns once all that was put has been written, or with false if the other side has gone.
func (w *Writer) sync() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.busy {
		w.idle.Wait()
	}
	if data, n := w.writeNow(); n < len(data) {
		w.drain(data, n)
	}
	return !w.broken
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
	for w.more() {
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
		if w.recycle(data); !w.more() {
			break
		}
	}
	w.rest()
}

func (w *Writer) more() bool {
	for len(w.chunks) > 0 && len(w.chunks[0]) == 0 {
		w.chunks = w.chunks[1:]
	}
	return len(w.chunks) > 0 || len(w.pending) > 0
}

func (w *Writer) take() (data []byte) {
	if w.borrowed = len(w.chunks) > 0; w.borrowed {
		data, w.chunks[0], w.busy = w.chunks[0], nil, true
		return data
	}
	data, w.pending, w.spare, w.busy = w.pending, w.spare, nil, true
	return data
}

func (w *Writer) recycle(data []byte) {
	const keep = 1 << 20
	if cap(data) <= keep && !w.borrowed {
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
