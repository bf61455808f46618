package conn

import (
	"io"
	"sync"
	"sync/atomic"

	"github.com/wproto/wproto/internal/frame"
	"github.com/wproto/wproto/internal/jsonx"
	"github.com/wproto/wproto/internal/wire"
)

const (
	// large is the size of a message that makes its pipe worth growing. Linux rations the memory for that.
	large = 128 << 10
	// borrowSize is the size from which bytes are written from where they are, and not copied.
	borrowSize = 32 << 10
)

// writer writes whole messages for many goroutines. Messages that are put while a write is under way share the next.
type writer struct {
	out   io.WriteCloser
	bulk  io.Writer // for large blobs; may be nil
	trace func(arrow string, line []byte)

	writes atomic.Uint64 // chunks that have been written whole
	unsent atomic.Int64  // bytes

	mu      sync.Mutex // guards the rest; it is not held during a write
	idle    sync.Cond
	queue   []chunk
	pending []byte // for out, after queue
	spare   []byte
	busy    bool // some goroutine is writing, and will write all there is
	closing bool
	broken  bool
}

// chunk is the bytes for one write.
type chunk struct {
	data     []byte
	written  int
	borrowed bool // they are a payload's own
	bulk     bool
}

func newWriter(out io.WriteCloser, bulk io.Writer) *writer {
	w := &writer{out: out, bulk: bulk}
	w.idle.L = &w.mu
	return w
}

// put adds a message to the next write, and returns the bytes of its line and its blobs.
func (w *writer) put(m *wire.Message) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.broken || w.closing {
		return 0
	}
	if w.trace != nil {
		w.trace("-->", m.Append(nil))
	}
	head, body := m.AppendHead(w.pending)
	line := len(head) - len(w.pending) + len(body)
	w.pending = head
	w.addLocked(body, false)
	line -= len(w.pending)
	w.pending = m.AppendTail(w.pending)
	line += len(w.pending)
	w.pending = append(w.pending, '\n')

	blobs := m.Blobs()
	binary := jsonx.TotalSize(blobs)
	bulk := w.bulk != nil && binary >= frame.BulkSize
	for _, b := range blobs {
		w.addLocked(b.Data, bulk)
	}
	if line >= large || !bulk && line+binary >= large {
		grow(w.out)
	}
	w.unsent.Add(int64(line + 1 + binary))
	return line + binary
}

func grow(stream any) {
	if pipe, ok := stream.(interface{ Grow() }); ok {
		pipe.Grow()
	}
}

// addLocked copies a little data in with its neighbours, and borrows a lot.
func (w *writer) addLocked(data []byte, bulk bool) {
	borrowed := len(data) >= borrowSize
	if !borrowed && !bulk {
		w.pending = append(w.pending, data...)
		return
	}
	w.cutLocked()
	if borrowed {
		w.queue = append(w.queue, chunk{data: data, borrowed: true, bulk: bulk})
		return
	}
	if last := w.queue[len(w.queue)-1]; !last.bulk || last.borrowed {
		w.queue = append(w.queue, chunk{bulk: true})
	}
	last := &w.queue[len(w.queue)-1]
	last.data = append(last.data, data...)
}

// cutLocked moves what is pending to the queue.
func (w *writer) cutLocked() {
	if len(w.pending) > 0 {
		w.queue = append(w.queue, chunk{data: w.pending})
		w.pending, w.spare = w.spare, nil
	}
}

func (w *writer) putLine(line []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pending = append(append(w.pending, line...), '\n')
	w.unsent.Add(int64(len(line) + 1))
}

// close closes the stream after what was put, at the next flush.
func (w *writer) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closing = true
}

// flush starts writing and does not block. The caller writes what fits at once, since handing over to another
// goroutine would add a third to a round trip.
func (w *writer) flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.busy {
		return
	}
	done := w.writeLocked(false)
	if !done {
		go w.writeAll()
	}
}

// flushSoon is flush on another goroutine, so that the messages which the caller puts next share the write.
func (w *writer) flushSoon() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.busy {
		w.busy = true
		go w.writeAll()
	}
}

// sync returns once all that was put has been written, or with false if the other side has gone.
func (w *writer) sync() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.busy {
		w.idle.Wait()
	}
	w.writeLocked(true)
	return !w.broken
}

// keepUp is sync if much is unwritten, and otherwise flushSoon.
func (w *writer) keepUp() bool {
	w.mu.Lock()
	behind := w.broken || w.unsent.Load() >= large/2
	w.mu.Unlock()
	if behind {
		return w.sync()
	}
	w.flushSoon()
	return true
}

// clogged reports whether the other side has left so much unread that no more work should be done for it.
func (w *writer) clogged() bool { return w.unsent.Load() > maxBacklog }

func (w *writer) writeAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.writeLocked(true)
}

// writeLocked writes all there is. If that would block and wait is not set, it returns false and stays busy.
func (w *writer) writeLocked(wait bool) bool {
	w.busy = true
	for len(w.queue) > 0 || len(w.pending) > 0 {
		if len(w.queue) == 0 {
			w.cutLocked()
		}
		c := w.queue[0]
		w.mu.Unlock()
		n, err := w.write(c, wait)
		w.mu.Lock()
		w.broken = w.broken || err != nil
		w.queue[0].written += n
		if !wait && w.queue[0].written < len(c.data) {
			return false
		}
		w.popLocked()
	}
	w.busy = false
	w.idle.Broadcast()
	if w.closing {
		_ = w.out.Close() // all that could be written has been
	}
	return true
}

func (w *writer) write(c chunk, wait bool) (n int, err error) {
	rest, stream := c.data[c.written:], io.Writer(w.out)
	if c.bulk {
		stream = w.bulk
	}
	if quick, ok := stream.(interface{ TryWrite([]byte) int }); ok {
		n = quick.TryWrite(rest)
	}
	if wait && n < len(rest) {
		_, err = stream.Write(rest[n:])
	}
	return n, err
}

func (w *writer) popLocked() {
	const keep = 1 << 20
	c := w.queue[0]
	w.queue[0] = chunk{}
	if len(w.queue) == 1 {
		w.queue = w.queue[:0]
	} else {
		w.queue = w.queue[1:]
	}
	w.writes.Add(1)
	w.unsent.Add(-int64(len(c.data)))
	if cap(c.data) <= keep && !c.borrowed {
		w.spare = c.data[:0]
	}
}
