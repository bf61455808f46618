package conn

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// GreetingID is the id of the handshake. Those of a host's jobs rise from the next.
const GreetingID = 1

// Greet makes the host's side of the handshake, and returns io.EOF if the input ends first. each must call read now and
// whenever more has come, until it returns false.
func (c *Conn) Greet(hello wire.Hello, each func(read func() bool)) (wire.Welcome, error) {
	hello.Protocol, hello.Limits = protocol.Version, c.limits
	greeting := wire.Notification(protocol.MethodInitialize, hello)
	greeting.ID = wire.IntID(GreetingID)
	c.out.put(&greeting)
	c.out.flush()

	c.lines.Limit = max(c.limits.Line, 1<<20) // a low limit on jobs should not refuse the list of methods
	answer, err := c.awaitAnswer(each)
	c.lines.Limit = c.limits.Line
	w := &c.welcome
	switch {
	case err != nil:
		return *w, err
	case answer.Error != nil && (answer.Error.Code == protocol.CodeStartup || answer.Error.Code == protocol.CodeVersion):
		return *w, wire.DecodeError(answer.Error)
	case answer.Error != nil:
		c.plain = true
	case answer.Payload.Decode(w) != nil || w.Protocol != protocol.Version:
		return *w, fmt.Errorf("its answer to the handshake is not for protocol %d: %.200s "+
			"(a plain JSON-RPC server must answer an unknown method with an error)", protocol.Version, answer.Payload)
	}
	w.Concurrency = max(w.Concurrency, 1)
	w.Capabilities = keep(w.Capabilities, hello.Capabilities)

	c.server.init(c, Service{Handle: c.relayNested, Pool: true}, math.MaxInt)
	c.server.limits = c.limits.Min(w.Limits)
	c.server.started, c.server.reading = true, true // the host has its own reader
	return *w, nil
}

func (c *Conn) awaitAnswer(each func(func() bool)) (wire.Message, error) {
	awaitLine := func() bool {
		for !c.lines.Ready() && c.lines.Fill() {
		}
		return !c.lines.Ready()
	}
	for {
		each(awaitLine)
		line, err := c.lines.Line()
		if errors.Is(err, io.ErrUnexpectedEOF) {
			c.host.Output(line)
			err = io.EOF
		}
		if err != nil {
			return wire.Message{}, err
		}
		r, isMessage := c.parse(line)
		switch {
		case isMessage && r.fault != nil:
			return r.Message, fmt.Errorf("its answer to the handshake is unreadable: %s: %.200q", r.fault.Message, line)
		case isMessage && r.Method == protocol.MethodInitialize:
			return r.Message, errors.New("it echoes its input, so it is not a worker")
		case isMessage && r.Reply && (r.ID.Int() == GreetingID || r.Error != nil):
			return r.Message, nil
		}
		c.host.Output(line)
	}
}

// Move closes the host's outgoing stream, moves to streams that carry only messages, and returns what had been read
// beyond the handshake.
func (c *Conn) Move(streams Streams) []byte {
	rest := c.lines.Rest()
	c.out.close()
	c.out.flush()
	c.attach(streams, c.limits.Line)
	c.private = true
	return rest
}

// keep returns those of the capabilities that are among others too.
func keep(capabilities, others []string) []string {
	return slices.DeleteFunc(capabilities, func(c string) bool { return !slices.Contains(others, c) })
}

// answerGreeting makes the worker's side of the handshake.
func (s *server) answerGreeting(m *wire.Message) {
	c := s.conn
	var hello wire.Hello
	err := m.Payload.Decode(&hello)
	if err != nil || hello.Protocol < protocol.Version {
		s.fail(m.ID, protocol.ExitProtocol, wire.Errorf(protocol.CodeVersion,
			"unsupported handshake: this worker speaks protocol %d, and got %.200s", protocol.Version, m.Payload))
		return
	}
	stated, assumed := hello.Limits, c.limits
	c.limits = protocol.Limits{
		Line: cmp.Or(stated.Line, assumed.Line), Depth: cmp.Or(stated.Depth, assumed.Depth), Blob: cmp.Or(stated.Blob, assumed.Blob),
	}.OrDefault()
	s.limits, s.logLevel = c.limits, hello.LogLevel

	able := s.capabilities(&hello) // before the start-up code, whose children must not inherit what that claims
	welcome, ok := s.start(m.ID, hello.Args)
	if !ok {
		return
	}
	welcome.Protocol, welcome.PID = protocol.Version, os.Getpid()
	welcome.Capabilities = keep(hello.Capabilities, able)
	result, _ := protocol.Encode(welcome) // the protocol's own types always encode
	c.out.put(&wire.Message{ID: m.ID, Reply: true, Payload: result})
	c.out.sync()

	s.mu.Lock() // Serve and Stop can look at any time
	defer s.mu.Unlock()
	c.welcome = welcome
	c.lines.Limit = c.limits.Min(welcome.Limits).Line
	if s.Transport == nil {
		return
	}
	streams := s.Transport.Open(welcome.Capabilities)
	s.ticket = streams.Ticket
	if streams.In != nil {
		c.attach(streams, c.lines.Limit)
	}
}

// capabilities returns those that this side has.
func (s *server) capabilities(hello *wire.Hello) []string {
	able := []string{protocol.CapItems, protocol.CapProgress, protocol.CapLog, protocol.CapBlobs, protocol.CapCancel}
	if s.Transport != nil {
		able = append(able, s.Transport.Claim(hello)...)
	}
	if s.Stores {
		able = append(able, protocol.CapStored)
	}
	if !s.Pool {
		return append(able, protocol.CapNested)
	}
	able = slices.DeleteFunc(able, func(c string) bool { return c == protocol.CapOutput }) // its jobs print elsewhere
	return append(able, protocol.CapPool)
}

// start runs the start-up code. If that fails, the request id gets the error.
func (s *server) start(id wire.ID, args protocol.Payload) (wire.Welcome, bool) {
	s.mu.Lock()
	ended := s.ended || s.halted
	s.mu.Unlock()
	if ended {
		return wire.Welcome{}, false
	}
	welcome, err := s.Start(args)
	if err != nil {
		cause := *wire.AsError(err, 0)
		cause.Code, cause.Message = protocol.CodeStartup, "start-up failed: "+cause.Message
		s.fail(id, protocol.ExitStartup, &cause)
		return welcome, false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.started, s.slots = true, max(welcome.Concurrency, 1)
	return welcome, true
}

// fail answers id with err, and ends Serve.
func (s *server) fail(id wire.ID, status int, err *wproto.Error) {
	if !id.IsZero() {
		s.conn.out.put(&wire.Message{ID: id, Reply: true, Error: wire.EncodeError(err)})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended, s.err = true, &wire.ExitError{Status: status, Err: err}
}
