// Package peer is one two-way wproto connection: the only client ([Client], and [Link] around it for a host) and the
// only serving loop ([Server]) on the Go side.
package peer

import (
	"io"
	"sync"
	"sync/atomic"

	"github.com/wproto/wproto/internal/frame"
	"github.com/wproto/wproto/internal/jsonx"
	"github.com/wproto/wproto/internal/proc"
	"github.com/wproto/wproto/protocol"
)

// large is the size of a message that makes its pipe worth growing. Linux rations the memory for that.
const large = 128 << 10

// Writer writes whole messages for many goroutines. Messages that are put while a write is under way share the next.
type Writer struct {
	dst   io.WriteCloser
	quick tryWriter    // dst, if it can be written without blocking
	pipe  *proc.Sink   // dst, if it is one
	bulk  *proc.Socket // for large blobs, if there is one
	trace func(line []byte)

	writes atomic.Uint64 // chunks that have been written whole
	unsent atomic.Int64  // bytes

	mu      sync.Mutex
	idle    sync.Cond
	chunks  []chunk // come before pending
	pending []byte
	spare   []byte
	busy    bool // some goroutine is writing, and will also write what is pending
	closing bool
	broken  bool
}

type tryWriter interface{ TryWrite(p []byte) int }

// chunk is the bytes for one write.
type chunk struct {
	data     []byte
	borrowed bool // they are a payload's own, uncopied
	aside    bool // they go to the bulk socket
}

func newWriter(dst io.WriteCloser) *Writer {
	w := &Writer{dst: dst}
	w.idle.L = &w.mu
	w.quick, _ = dst.(tryWriter)
	w.pipe, _ = dst.(*proc.Sink)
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
	line, binary := len(w.pending)-1-start, blobSize(m)
	w.unsent.Add(int64(line + 1 + binary))
	aside := w.bulk != nil && binary >= frame.BulkSize
	_, blobs := m.Payload.Parts()
	for _, b := range blobs {
		w.putBlob(b.Data, aside)
	}
	if w.pipe != nil && (line >= large || !aside && line+binary >= large) {
		w.pipe.Grow()
	}
	return line + binary
}

// putBlob copies a small blob in with its neighbours, and borrows a large one.
func (w *Writer) putBlob(data []byte, aside bool) {
	small := len(data) < large/4
	if small && !aside {
		w.pending = append(w.pending, data...)
		return
	}
	if len(w.pending) > 0 {
		w.chunks, w.pending = append(w.chunks, chunk{data: w.pending}), nil
	}
	if !small {
		w.chunks = append(w.chunks, chunk{data, true, aside})
		return
	}
	if last := w.chunks[len(w.chunks)-1]; !last.aside || last.borrowed {
		w.chunks = append(w.chunks, chunk{aside: true})
	}
	last := &w.chunks[len(w.chunks)-1]
	last.data = append(last.data, data...)
}

func blobSize(m *protocol.Message) int {
	_, blobs := m.Payload.Parts()
	return jsonx.TotalSize(blobs)
}

func (w *Writer) putLine(line []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pending = append(append(w.pending, line...), '\n')
	w.unsent.Add(int64(len(line) + 1))
}

// Flush starts writing and does not block. The caller writes what fits at once, since handing over to another
// goroutine would add a third to a round trip.
func (w *Writer) Flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.busy {
		return
	}
	if c, n := w.writeNow(); n < len(c.data) {
		go w.finish(c, n)
	}
}

// flushSoon is Flush on another goroutine, so that the messages which the caller puts next share the write.
func (w *Writer) flushSoon() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.busy {
		w.busy = true
		go func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.writeAll()
		}()
	}
}

func (w *Writer) finish(c chunk, offset int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.drain(c, offset)
}

// sync returns once all that was put has been written, or with false if the other side has gone.
func (w *Writer) sync() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.busy {
		w.idle.Wait()
	}
	w.writeAll()
	return !w.broken
}

// clogged reports whether the other side has left so much unread that no more work should be done for it.
func (w *Writer) clogged() bool { return w.unsent.Load() > maxBacklog }

// keepUp is sync if much is unwritten, and otherwise flushSoon.
func (w *Writer) keepUp() bool {
	w.mu.Lock()
	behind := w.broken || len(w.chunks) > 0 || len(w.pending) >= large/2
	w.mu.Unlock()
	if behind {
		return w.sync()
	}
	w.flushSoon()
	return true
}

// Close closes the stream after what was put, at the next Flush.
func (w *Writer) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closing = true
}

// writeNow writes what it can without blocking. If c is left from offset on, the caller must drain it. Like the
// methods below, it is called with mu held.
func (w *Writer) writeNow() (c chunk, offset int) {
	for w.more() {
		if c = w.take(); w.quick == nil {
			return c, 0
		}
		w.mu.Unlock()
		if c.aside {
			offset = w.bulk.TryWrite(c.data)
		} else {
			offset = w.quick.TryWrite(c.data)
		}
		w.mu.Lock()
		if offset < len(c.data) {
			return c, offset
		}
		w.recycle(c)
	}
	w.rest()
	return chunk{}, 0
}

func (w *Writer) writeAll() {
	if c, n := w.writeNow(); n < len(c.data) {
		w.drain(c, n)
	}
}

// drain writes c from offset, and then whatever is pending.
func (w *Writer) drain(c chunk, offset int) {
	for ; ; c, offset = w.take(), 0 {
		dst := w.dst
		if c.aside {
			dst = w.bulk
		}
		w.mu.Unlock()
		_, err := dst.Write(c.data[offset:])
		w.mu.Lock()
		w.broken = w.broken || err != nil
		if w.recycle(c); !w.more() {
			break
		}
	}
	w.rest()
}

func (w *Writer) more() bool {
	for len(w.chunks) > 0 && len(w.chunks[0].data) == 0 {
		w.chunks = w.chunks[1:]
	}
	return len(w.chunks) > 0 || len(w.pending) > 0
}

func (w *Writer) take() (c chunk) {
	if w.busy = true; len(w.chunks) > 0 {
		c, w.chunks[0] = w.chunks[0], chunk{}
		return c
	}
	c.data, w.pending, w.spare = w.pending, w.spare, nil
	return c
}

func (w *Writer) recycle(c chunk) {
	const keep = 1 << 20
	w.writes.Add(1)
	w.unsent.Add(-int64(len(c.data)))
	if cap(c.data) <= keep && !c.borrowed {
		w.spare = c.data[:0]
	}
}

func (w *Writer) rest() {
	w.busy = false
	w.idle.Broadcast()
	if w.closing {
		_ = w.dst.Close()
	}
}
