package conn

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// take acts on a request, on a control message about one, or on a line that is neither.
func (s *server) take(r *received) {
	m, fault := &r.Message, r.fault
	switch {
	case fault != nil:
	case m.Reply:
		fault = wire.Errorf(protocol.CodeInvalidRequest, "invalid request: it has no method")
	case !wire.IsControl(m.Method):
		if !s.ensureStarted(m.ID) {
			return
		}
		fault = m.Check(s.limits)
	case m.ID.IsZero():
		s.control(m)
		if r.batch != nil {
			r.batch.add(m, s.conn.out)
			s.conn.out.flush()
		}
		return
	case s.conn.out.clogged(): // its answer waits in line like any other
		fault = wire.Errorf(protocol.CodeUnavailable, "%s is refused while so many replies are unread", m.Method)
	case m.Method == protocol.MethodInitialize && !s.started && r.batch == nil:
		s.answerGreeting(m)
		return
	case m.Method == protocol.MethodInitialize:
		fault = wire.Errorf(protocol.CodeInvalidRequest, "invalid request: rpc.initialize must come first")
	case s.hasCommand(m.Method) && r.batch == nil:
		s.conn.out.put(&wire.Message{ID: m.ID, Reply: true, Error: wire.EncodeError(s.command(m))})
		s.conn.out.flush()
		return
	default:
		fault = wire.Errorf(protocol.CodeMethodNotFound, "method not found: %s", m.Method)
	}
	s.accept(s.incoming(r, fault))
}

// ensureStarted runs the start-up code for a host that sends a job without a handshake.
func (s *server) ensureStarted(id wire.ID) bool {
	if s.started {
		return true
	}
	_, ok := s.start(id, protocol.Payload{})
	return ok
}

// refuse answers a line that could not be read, in its turn.
func (s *server) refuse(why *wproto.Error) {
	s.accept(&Incoming{server: s, id: wire.NullID(), refusal: why})
}

func (s *server) incoming(r *received, refusal *wproto.Error) *Incoming {
	x := &Incoming{Request: r.Request(), server: s, id: r.ID, batch: r.batch, refusal: refusal}
	x.alone = s.Pool && s.conn.host == nil && !s.conn.lines.Ready()
	if r.Meta != nil {
		x.parent = r.Meta.Parent
	}
	if r.Meta != nil && r.Meta.Credit > 0 && !r.ID.IsZero() {
		x.credit, x.granted = r.Meta.Credit, make(chan struct{}, 1)
	}
	x.Request.Stream = x.Request.Stream && x.granted != nil && s.has(protocol.CapItems)
	if x.granted == nil || !s.has(protocol.CapPool) {
		x.Request.Output = wproto.OutputLogged
	}
	return x
}

// control acts on rpc.cancel or rpc.credit.
func (s *server) control(m *wire.Message) {
	var params wire.Control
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

func (s *server) hasCommand(method string) bool {
	return s.has(protocol.CapPool) && (method == protocol.MethodSignal || method == protocol.MethodResize && s.Resize != nil)
}

// command carries out rpc.resize or rpc.signal.
func (s *server) command(m *wire.Message) *wproto.Error {
	var params wire.Control
	if err := m.Payload.Decode(&params); err != nil {
		return wire.Errorf(protocol.CodeInvalidParams, "invalid params: %v", err)
	}
	err := wproto.ErrNotRunning
	switch sig, x := unix.SignalNum(params.Signal), s.find(params.ID); {
	case m.Method == protocol.MethodResize:
		err = s.Resize(params.Workers)
	case sig == 0:
		return wire.Errorf(protocol.CodeInvalidParams, "invalid params: %.40q is not a signal's name", params.Signal)
	case x != nil && x.job.Load() != nil:
		err = x.job.Load().Signal(sig)
	}
	if err != nil {
		return wire.Errorf(protocol.CodeUnavailable, "%v", err)
	}
	return nil
}

// batch gathers the replies to one batch of requests.
type batch struct {
	mu   sync.Mutex
	left int
	line []byte
}

// add counts one request as answered, by m unless that has no id, and puts the batch's line after the last.
func (b *batch) add(m *wire.Message, out *writer) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !m.ID.IsZero() {
		b.line = m.Append(append(b.line, ','))
	}
	b.left--
	if b.left == 0 && len(b.line) > 0 {
		b.line[0] = '['
		out.putLine(append(b.line, ']'))
	}
}
