package peer

import (
	"bytes"
	"errors"
	"slices"
	"sync"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/frame"
	"github.com/wproto/wproto/internal/jsonx"
	"github.com/wproto/wproto/protocol"
)

// read takes in one line, and reports whether more can follow.
func (s *Server) read() bool {
	line, err := s.lines.Line()
	if tooLong, ok := errors.AsType[frame.TooLongError](err); ok {
		s.accept(&Exchange{id: protocol.NullID(), refusal: protocol.Errorf(protocol.CodeTooLarge, "%v", tooLong)})
		return true
	}
	if len(line) == 0 {
		return false
	}
	if line[0] != '{' && bytes.HasPrefix(bytes.TrimSpace(line), []byte("[")) && jsonx.Valid(line) {
		if elements := slices.Collect(jsonx.Elements(line)); len(elements) > 0 {
			b := &batch{left: len(elements)}
			for _, element := range elements {
				s.receive(element, b)
			}
			return err == nil
		}
	}
	s.receive(line, nil)
	return err == nil
}

func (s *Server) receive(line []byte, b *batch) {
	m, fault := protocol.Parse(line)
	if _, blobs := m.Payload.Parts(); len(blobs) > 0 && b != nil {
		fault = protocol.Errorf(protocol.CodeInvalidRequest, "invalid request: a batch has no blobs")
	} else if len(blobs) > 0 {
		for s.lines.Expect(blobs, s.limits.Blob); s.lines.Expecting(); s.lines.Fill() {
			if s.lines.Ready() { // cut short
				return
			}
		}
	}
	if s.client != nil && fault == nil && (m.Reply || m.ID.IsZero() && isControl(m.Method) && !aboutOwnRequest(m.Method)) && b == nil {
		s.answered(&m, len(line)+blobSize(&m))
		return
	}
	s.take(&m, fault, b)
}

// take acts on a whole message. b is the batch that it is part of, if any.
func (s *Server) take(m *protocol.Message, fault *protocol.Error, b *batch) {
	if fault == nil && m.Reply {
		fault = protocol.Errorf(protocol.CodeInvalidRequest, "invalid request: it has no method")
	}
	switch {
	case fault != nil:
	case !isControl(m.Method):
		if !s.started && !s.start(m.ID, protocol.Payload{}) {
			return
		}
		fault = s.limits.Check(m)
	case m.ID.IsZero():
		s.control(m)
		if b != nil {
			b.add(m, s.out)
			s.out.Flush()
		}
		return
	case s.out.clogged(): // its answer waits in line like any other
		fault = protocol.Errorf(protocol.CodeUnavailable, "%s is refused while so many replies are unread", m.Method)
	case m.Method != protocol.MethodInitialize:
		failure, known := s.command(m)
		if known && b == nil {
			s.out.put(&protocol.Message{ID: m.ID, Reply: true, Error: failure})
			s.out.Flush()
			return
		}
		fault = protocol.Errorf(protocol.CodeMethodNotFound, "method not found: %s", m.Method)
	case s.started || b != nil:
		fault = protocol.Errorf(protocol.CodeInvalidRequest, "invalid request: rpc.initialize must come first")
	default:
		s.handshake(m)
		return
	}
	x := &Exchange{Request: RequestOf(m), id: m.ID, batch: b, refusal: fault, alone: s.Pool && s.lines != nil && !s.lines.Ready()}
	if m.Meta != nil && m.Meta.Credit > 0 && !m.ID.IsZero() {
		x.credit, x.granted = m.Meta.Credit, make(chan struct{}, 1)
	}
	x.Request.Stream = x.Request.Stream && x.granted != nil && s.has(protocol.CapItems)
	if x.granted == nil || !s.has(protocol.CapPool) {
		x.Request.Output = wproto.OutputLogged
	}
	if m.Meta != nil {
		x.parent = m.Meta.Parent
	}
	s.accept(x)
}

// control acts on an rpc. notification.
func (s *Server) control(m *protocol.Message) {
	var params protocol.Control
	if m.Payload.Decode(&params) != nil {
		return
	}
	switch x := s.find(params.ID); {
	case x == nil:
	case m.Method == protocol.MethodCancel:
		x.cancel()
	case m.Method == protocol.MethodCredit:
		x.grant(params.Bytes)
	}
}

// batch gathers the replies to one batch of requests.
type batch struct {
	mu   sync.Mutex
	left int
	line []byte
}

// add counts one request as answered, by m unless that has no id, and puts the batch's line after the last.
func (b *batch) add(m *protocol.Message, out *Writer) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !m.ID.IsZero() {
		b.line = m.Append(append(b.line, ','))
	}
	if b.left--; b.left == 0 && len(b.line) > 0 {
		b.line[0] = '['
		out.putLine(append(b.line, ']'))
	}
}
