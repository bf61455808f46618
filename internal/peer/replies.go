package peer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/wproto/wproto/internal/frame"
	"github.com/wproto/wproto/internal/proc"
	"github.com/wproto/wproto/protocol"
)

// Read delivers replies until the worker's output ends, in batches that are valid during the call. If it had to kill
// the worker, it returns the reason.
//
// deliver returns how long the worker can be left to itself. Its replies gather meanwhile, and wake no one.
func (l *Link) Read(deliver func([]Reply) time.Duration) (fault error) {
	l.source.Each(func() bool {
		l.reading.Lock()
		defer l.reading.Unlock()
		l.deliver = deliver
		l.slack = 0
		l.empty()
		l.source.Doze(max(l.slack, l.torrent.pause()))
		fault = l.fault
		return !l.ended
	})
	if l.server != nil {
		l.server.Stop()
	}
	return fault
}

// Poll reads in Read's place until done or limit has passed. A caller that expects its reply within
// microseconds saves two wake-ups this way, which cost more than a small job.
func (l *Link) Poll(done func() bool, limit time.Duration) {
	if !l.reading.TryLock() {
		return
	}
	defer l.reading.Unlock()
	if l.deliver == nil || l.ended {
		return
	}
	l.source.Mute(true)
	for began := time.Now(); !l.ended && !done() && time.Since(began) < limit; {
		if !l.pump() {
			proc.Yield()
		}
	}
	l.source.Mute(false)
	l.empty()
}

func (l *Link) empty() {
	for more := true; more; {
		more = l.pump()
	}
}

// pump reads once, delivers the replies that are whole, and reports whether there may be more to read.
func (l *Link) pump() (more bool) {
	if l.ended || !l.lines.Ready() && !l.lines.Fill() {
		return false
	}
	for !l.ended {
		ready := l.lines.Ready()
		if l.overlong != nil && (ready || !l.lines.Skipping()) {
			l.endOverlong()
		}
		if r := l.partial; r != nil && !l.lines.Expecting() {
			l.partial = nil
			l.take(r)
			continue
		}
		if l.ended = ready && l.partial != nil; l.ended || !ready { // blobs that are cut short are never delivered
			break
		}
		l.next()
	}
	l.flushBatch()
	return !l.ended
}

func (l *Link) flushBatch() {
	if len(l.batch) > 0 {
		l.slack = l.deliver(l.batch)
		clear(l.batch)
		l.batch = l.batch[:0]
	}
}

// next takes one line.
func (l *Link) next() {
	line, err := l.line()
	if err != nil {
		tooLong, ok := errors.AsType[frame.TooLongError](err)
		if l.ended = !ok; ok {
			l.hooks.Output(line[:min(len(line), 1024)])
			l.overlong = &overlong{tooLong, !l.private && line[0] != '{', time.AfterFunc(l.hooks.Grace, l.hooks.Kill)}
		}
		return
	}
	m, isMessage, fault := l.parse(line)
	if !isMessage || l.plain && fault == nil && !m.Reply {
		l.hooks.Output(line)
		return
	}
	r := received{m, fault, len(line)}
	if fault != nil {
		r.fault = protocol.Errorf(protocol.CodeUnreadable, "unreadable reply: %v: %.200q", fault, line)
	}
	_, blobs := m.Payload.Parts()
	for _, b := range blobs {
		r.size += min(b.Size, l.limits.Blob)
	}
	if len(line) >= large || l.bulk == nil && r.size >= large {
		l.source.Grow()
	}
	if l.weigh(r.size); len(blobs) == 0 {
		l.take(&r)
		return
	}
	l.partial = new(r)
	l.lines.Expect(blobs, l.limits.Blob)
}

// take acts on a whole message.
func (l *Link) take(r *received) {
	fault := r.fault
	if fault == nil && (r.Reply || r.ID.IsZero()) {
		fault = l.limits.Check(&r.Message)
	}
	switch {
	case fault != nil && r.fault == nil && r.Method == protocol.MethodLog: // no job fails for the want of one
		l.hooks.Output([]byte(fault.Message))
	case fault != nil && r.Reply:
		l.fail(r.ID, fault)
	case fault != nil: // it may have been an item, so the job cannot be trusted to be whole, nor to have ended
		l.fail(protocol.NullID(), fault)
		l.retireWithLast(l.Has(protocol.CapItems))
	case r.Reply:
		l.torrent = torrent{}
		l.reply(&r.Message)
	case !r.ID.IsZero() || aboutOwnRequest(r.Method):
		l.serve(&r.Message)
	default:
		if l.torrent.add(r.size); r.Method == protocol.MethodStarted {
			l.flushBatch() // a reply in there may start the job, in the worker's own process
		}
		if err := l.notified(&r.Message, r.size); err != nil {
			l.violated(err)
		}
	}
}

func (l *Link) violated(why error) {
	l.hooks.Kill()
	l.ended, l.fault = true, why
}

func (l *Link) retireWithLast(retire bool) {
	if last := len(l.batch) - 1; retire && last >= 0 {
		l.batch[last].Retire = true
	}
}

// endOverlong fails the running job, now that the line has ended or the worker has been killed for not ending it.
func (l *Link) endOverlong() {
	o := l.overlong
	l.overlong = nil
	if killed := !o.kill.Stop(); killed || !o.noise {
		l.fail(protocol.NullID(), protocol.Errorf(protocol.CodeResultTooLarge, "%v", o.err))
		l.retireWithLast(killed || l.Has(protocol.CapBlobs)) // what follows could be the line's blobs
	}
}

// fail puts an error of the host's own in place of a reply.
func (l *Link) fail(id protocol.ID, why *protocol.Error) {
	l.reply(&protocol.Message{ID: id, Reply: true, Error: why})
}

func (l *Link) reply(m *protocol.Message) {
	if m.ID.Int() == 0 {
		if m.Error == nil {
			m.Error = protocol.Errorf(protocol.CodeUnreadable, "unreadable reply: no request had the id %.40s", m.ID)
		}
		id, open := l.oldest()
		if open > 1 && l.Welcome.Concurrency > 1 {
			l.violated(fmt.Errorf("a reply belongs to none of its jobs: %w", m.Error))
			return
		}
		m.ID = protocol.IntID(id)
	}
	if reply, ok := l.settle(m); ok {
		l.batch = append(l.batch, reply)
	} else {
		l.hooks.Output(m.Append(nil))
	}
}

// line is the next whole line. What a death cut short is never taken as a message.
func (l *Link) line() ([]byte, error) {
	line, err := l.lines.Line()
	if errors.Is(err, io.ErrUnexpectedEOF) {
		if !l.private {
			l.hooks.Output(line)
		}
		return nil, io.EOF
	}
	return line, err
}

func (l *Link) parse(line []byte) (m protocol.Message, isMessage bool, fault *protocol.Error) {
	if !l.private && !protocol.IsMessage(line) {
		// A worker that prints without a newline leaves its text in front of the next reply.
		at := bytes.Index(line, []byte(`{"`))
		if at < 0 || !protocol.IsMessage(line[at:]) {
			return m, false, nil
		}
		if m, fault = protocol.Parse(line[at:]); fault != nil || !m.Reply {
			return m, false, nil
		}
		l.hooks.Output(line[:at])
		line = line[at:]
	}
	if l.hooks.Trace != nil {
		l.hooks.Trace("<--", line)
	}
	m, fault = protocol.Parse(line)
	return m, true, fault
}
