package conn

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/frame"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// This file is what a host makes of a worker's lines. A worker can print on the wire, die in mid-line or break the rules,
// and the right job must still get one outcome.

// fromWorker takes a line, or what the end of the input has cut short, which is never a message.
func (c *Conn) fromWorker(line []byte, err error) {
	if err != nil {
		if errors.Is(err, io.ErrUnexpectedEOF) && !c.private {
			c.host.Output(line)
		}
		return
	}
	r, isMessage := c.parse(line)
	if !isMessage || c.plain && r.fault == nil && !r.Reply {
		c.host.Output(line)
		return
	}
	if r.fault != nil {
		r.fault = wire.Errorf(protocol.CodeUnreadable, "unreadable reply: %v: %.200q", r.fault, line)
	}
	c.receive(&r)
}

// parse finds the message in a line, if it holds one.
func (c *Conn) parse(line []byte) (r received, isMessage bool) {
	at := 0
	if !c.private && !frame.IsMessage(line) {
		at = bytes.Index(line, []byte(`{"`)) // a worker that prints without a newline leaves its text before its reply
		if at < 0 || !frame.IsMessage(line[at:]) {
			return r, false
		}
	}
	r.Message, r.fault = wire.Parse(line[at:])
	r.size = len(line)
	if at > 0 && (r.fault != nil || !r.Reply) {
		return r, false
	}
	if at > 0 {
		c.host.Output(line[:at])
	}
	if c.host.Trace != nil {
		c.host.Trace("<--", line[at:])
	}
	return r, true
}

// takeFromWorker acts on a reply, an update, or a line that is unreadable.
func (c *Conn) takeFromWorker(r *received) {
	fault := r.fault
	if fault == nil {
		fault = r.Check(c.limits)
	}
	switch {
	case fault != nil && r.fault == nil && r.Method == protocol.MethodLog: // no job fails for the want of one
		c.host.Output([]byte(fault.Message))
	case fault != nil && r.Reply:
		c.replyInPlace(r.ID, fault, false)
	case fault != nil: // it may have been an item, so the job cannot be trusted to be whole, nor to have ended
		c.replyInPlace(wire.NullID(), fault, c.Has(protocol.CapItems))
	case r.Reply:
		c.reply(&r.Message)
	default:
		if r.Method == protocol.MethodStarted {
			c.deliver() // a reply in there may start the job, in the worker's own process
		}
		if err := c.notified(r); err != nil {
			c.kill(err)
		}
	}
}

// takeNested acts on a worker's own request, or on a control message about one.
func (c *Conn) takeNested(r *received) {
	if c.server.swamped() {
		c.kill(errors.New("it goes on sending requests, and does not read their replies"))
		return
	}
	c.deliver() // its parent may have got its slot from a reply in there
	c.server.take(r)
	go c.server.work()
}

func (c *Conn) reply(m *wire.Message) {
	if m.ID.Int() == 0 { // it belongs to the oldest job, if that is the only one that runs
		if m.Error == nil {
			m.Error = wire.EncodeError(wire.Errorf(protocol.CodeUnreadable, "unreadable reply: no request had the id %.40s", m.ID))
		}
		id, open := c.calls.oldest()
		if open > 1 && c.welcome.Concurrency > 1 {
			c.kill(fmt.Errorf("a reply belongs to none of its jobs: %s", m.Error.Message))
			return
		}
		m.ID = wire.IntID(id)
	}
	call, open := c.calls.remove(m.ID.Int())
	if !open {
		c.host.Output(m.Append(nil))
		return
	}
	reply := wire.Answer{ID: m.ID.Int(), Method: call.Method, Outcome: m.Outcome(), Retire: m.Meta != nil && m.Meta.Retire && !c.plain}
	if e := reply.Outcome.Error; c.plain && e != nil && e.Status() != wproto.Failed {
		e.Code = protocol.CodeHandler // its code only happens to be one of ours
	}
	c.replies = append(c.replies, reply)
}

// replyInPlace puts an error of the host's own in place of a reply.
func (c *Conn) replyInPlace(id wire.ID, why *wproto.Error, retire bool) {
	c.reply(&wire.Message{ID: id, Reply: true, Error: wire.EncodeError(why)})
	if last := len(c.replies) - 1; retire && last >= 0 {
		c.replies[last].Retire = true
	}
}

func (c *Conn) deliver() {
	if len(c.replies) > 0 {
		c.host.Replies(c.replies)
		clear(c.replies)
		c.replies = c.replies[:0]
	}
}

func (c *Conn) kill(why error) {
	c.host.Kill()
	c.ended, c.fault = true, why
}

// beginOverlong takes the first bytes of a line that is over the limit.
func (c *Conn) beginOverlong(start []byte, err error) {
	c.host.Output(start[:min(len(start), 1024)])
	c.overlong = &overlong{err: err, noise: !c.private && start[0] != '{', kill: time.AfterFunc(c.host.Grace, c.host.Kill)}
}

// endOverlong fails the running job, now that the line has ended or the worker has been killed for not ending it.
func (c *Conn) endOverlong() {
	o := c.overlong
	c.overlong = nil
	killed := !o.kill.Stop()
	if killed || !o.noise {
		retire := killed || c.Has(protocol.CapBlobs) // what follows could be the line's blobs
		c.replyInPlace(wire.NullID(), wire.Errorf(protocol.CodeResultTooLarge, "%v", o.err), retire)
	}
}
