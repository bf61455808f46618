package conn

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/frame"
	"github.com/wproto/wproto/internal/jsonx"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// reader is the state that belongs to whoever reads. One goroutine at a time may.
type reader struct {
	in       io.Reader
	lines    *frame.Reader
	private  bool      // every line is meant as a message
	partial  *received // a message whose blobs are on their way
	overlong *overlong
	replies  []wire.Answer // that the host has yet to be given
	ended    bool
	fault    error // why the worker was killed
}

// received is a line that was meant as a message.
type received struct {
	wire.Message
	fault *wproto.Error
	size  int    // of the line and the blobs
	batch *batch // that it is part of, if any
}

// overlong is a line over the limit, whose end has yet to come.
type overlong struct {
	err   error
	noise bool
	kill  *time.Timer
}

// ReadOnce reads at most once, acts on every message that is then whole, and reports whether there may be more to read
// now. It is for a host, and one goroutine at a time.
func (c *Conn) ReadOnce() bool {
	if c.ended || !c.lines.Ready() && !c.lines.Fill() {
		return false
	}
	for c.step() {
	}
	c.deliver()
	if c.ended {
		c.Stop()
	}
	return !c.ended
}

// Ended reports whether the input has ended, and why if the worker had to be killed. It is for whoever reads.
func (c *Conn) Ended() (bool, error) { return c.ended, c.fault }

// MidMessage reports whether a part of a message has been read. It is for whoever reads.
func (c *Conn) MidMessage() bool { return c.partial != nil || c.lines.Buffered() > 0 }

// awaitMessage acts on one line or message, from a stream that waits, and reports whether more can follow.
func (c *Conn) awaitMessage() bool {
	for !c.ended && !c.step() {
		c.lines.Fill()
	}
	return !c.ended
}

// step acts on the next line, or on the message whose blobs have now come. It returns false if more must be read first.
func (c *Conn) step() bool {
	if c.ended {
		return false
	}
	ready := c.lines.Ready()
	if c.overlong != nil && (ready || !c.lines.Skipping()) {
		c.endOverlong()
	}
	switch r := c.partial; {
	case r != nil && !c.lines.Expecting():
		c.partial = nil
		c.take(r)
	case !ready:
		return false
	case r != nil: // blobs that are cut short are never delivered
		c.ended = true
	default:
		c.nextLine()
	}
	return true
}

func (c *Conn) nextLine() {
	line, err := c.lines.Line()
	_, tooLong := errors.AsType[frame.TooLongError](err)
	c.ended = err != nil && !tooLong
	switch {
	case tooLong && c.host != nil:
		c.beginOverlong(line, err)
	case tooLong:
		c.server.refuse(wire.Errorf(protocol.CodeTooLarge, "%v", err))
	case c.host != nil:
		c.fromWorker(line, err)
	case len(line) > 0: // the last line needs no LF
		c.fromHost(line)
	}
}

// fromHost takes a line that holds one message, or a batch of them.
func (c *Conn) fromHost(line []byte) {
	var elements [][]byte
	if line[0] != '{' && bytes.HasPrefix(bytes.TrimSpace(line), []byte("[")) && jsonx.Valid(line) {
		elements = slices.Collect(jsonx.Elements(line))
	}
	if len(elements) == 0 {
		r := received{size: len(line)}
		r.Message, r.fault = wire.Parse(line)
		c.receive(&r)
		return
	}
	b := &batch{left: len(elements)}
	for _, element := range elements {
		r := received{batch: b}
		r.Message, r.fault = wire.Parse(element)
		if len(r.Blobs()) > 0 {
			r.fault = wire.Errorf(protocol.CodeInvalidRequest, "invalid request: a batch has no blobs")
		}
		c.server.take(&r)
	}
}

// receive takes a message now, or once its blobs have come.
func (c *Conn) receive(r *received) {
	line, blobs := r.size, r.Blobs()
	for _, b := range blobs {
		r.size += min(b.Size, c.limits.Blob)
	}
	if line >= large || c.lines.Bulk == nil && r.size >= large {
		grow(c.in)
	}
	if len(blobs) == 0 {
		c.take(r)
		return
	}
	c.partial = new(*r)
	c.lines.Expect(blobs, c.limits.Blob)
}

// take gives a whole message to the half that it is for.
func (c *Conn) take(r *received) {
	aboutIncoming := r.Method == protocol.MethodCancel || r.Method == protocol.MethodCredit
	isUpdate := r.ID.IsZero() && !aboutIncoming && (c.host != nil || wire.IsControl(r.Method))
	switch {
	case c.host != nil && (r.fault != nil || r.Reply || isUpdate):
		c.takeFromWorker(r)
	case c.host != nil:
		c.takeNested(r)
	case r.fault != nil || !c.Has(protocol.CapNested) || !r.Reply && !isUpdate:
		c.server.take(r)
	case r.Reply:
		c.finishCall(&r.Message)
	default:
		_ = c.notified(r) // a host that oversteps its credit only loses that item
	}
}
