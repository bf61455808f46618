package peer

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/frame"
	"github.com/wproto/wproto/internal/proc"
	"github.com/wproto/wproto/protocol"
)

// wire is the streams that a Server uses.
type wire struct {
	stdin, stdout *os.File
	lines         *frame.Reader
	out           *Writer
	welcome       protocol.Welcome
}

// NewServer returns a Server on this process's stdin and stdout, which other code can then no longer reach.
func NewServer() (*Server, error) {
	stdin, stdout, err := proc.ClaimStdio()
	if err != nil {
		return nil, fmt.Errorf("take over stdin and stdout: %w", err)
	}
	s := &Server{
		stdin: stdin, stdout: stdout, out: newWriter(proc.Output(stdout)),
		limits: protocol.Limits{}.OrDefault(), slots: 1,
		done: make(chan struct{}, 1),
	}
	s.out.putLine(nil) // ends whatever was printed before
	return s, nil
}

// AssumeLimits sets the limits that hold wherever the host states none. It comes before Serve.
func (s *Server) AssumeLimits(limits protocol.Limits) { s.limits = limits.OrDefault() }

// Serve runs jobs until the input ends or the Server is stopped, and returns once they are answered.
func (s *Server) Serve() error {
	s.lines = frame.NewReader(newPatient(s.stdin, s.spinFor()))
	s.lines.Limit = s.limits.Line
	go s.work()
	<-s.done
	s.mu.Lock()
	out, err := s.out, s.err
	s.mu.Unlock()
	out.sync()
	return err
}

// spinFor is how long to poll for the next job. A pool's client is likely to have slept while its last one ran.
func (s *Server) spinFor() time.Duration {
	if s.Pool {
		return 75 * time.Microsecond
	}
	return 25 * time.Microsecond
}

func (s *Server) handshake(m *protocol.Message) {
	var hello protocol.Hello
	if err := m.Payload.Decode(&hello); err != nil || hello.Protocol < protocol.Version {
		s.fail(m.ID, protocol.ExitProtocol, Errorf(protocol.CodeVersion,
			"unsupported handshake: this worker speaks protocol %d, and got %.200s", protocol.Version, m.Payload))
		return
	}
	stated, assumed := hello.Limits, s.limits
	s.limits = protocol.Limits{
		Line: cmp.Or(stated.Line, assumed.Line), Depth: cmp.Or(stated.Depth, assumed.Depth), Blob: cmp.Or(stated.Blob, assumed.Blob),
	}.OrDefault()

	// Before the start-up code, whose children must not inherit them.
	holds := func(fd int) bool { return proc.Claim(fd, proc.Inode(fd), hello.Inodes[fd]) }
	pipes := slices.Contains(hello.Capabilities, protocol.CapPipes) && holds(protocol.FDIn) && holds(protocol.FDOut)
	same := func(fd, as int) bool { return hello.Inodes[as] != "" && proc.Inode(fd) == hello.Inodes[as] }
	able := map[string]bool{
		protocol.CapPipes:    pipes,
		protocol.CapOutput:   !s.Pool && pipes && same(int(s.stdout.Fd()), 1) && same(2, 2),
		protocol.CapPool:     s.Pool,
		protocol.CapStored:   s.Stores,
		protocol.CapNested:   !s.Pool,
		protocol.CapItems:    true,
		protocol.CapProgress: true,
		protocol.CapLog:      true,
		protocol.CapBlobs:    true,
		protocol.CapTickets:  holds(protocol.FDTickets),
		protocol.CapCancel:   true,
	}
	able[protocol.CapBulk] = pipes && slices.Contains(hello.Capabilities, protocol.CapBlobs) &&
		proc.Claim(protocol.FDBulk, proc.SocketInode(protocol.FDBulk), hello.Inodes[protocol.FDBulk])
	if !s.start(m.ID, hello.Args) {
		return
	}
	s.lines.Limit = s.limits.Min(s.welcome.Limits).Line
	w := &s.welcome
	w.Protocol, w.PID = protocol.Version, os.Getpid()
	w.Capabilities = slices.DeleteFunc(hello.Capabilities, func(c string) bool { return !able[c] })
	result, _ := protocol.Encode(w) // the protocol's own types always encode
	s.out.put(&protocol.Message{ID: m.ID, Reply: true, Payload: result})
	s.out.sync()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.abilities, s.logLevel = w.Capabilities, hello.LogLevel
	s.tickets = slices.Contains(w.Capabilities, protocol.CapTickets)
	if slices.Contains(w.Capabilities, protocol.CapPipes) {
		_ = proc.ReleaseStdio(s.stdin, s.stdout) // at worst, prints go on reaching stderr
		limit := s.lines.Limit
		s.lines, s.out = frame.NewReader(proc.NewEager(os.NewFile(protocol.FDIn, "wire"), s.spinFor())), newWriter(proc.NewSink(protocol.FDOut))
		s.lines.Limit = limit
	}
	if s.has(protocol.CapBulk) {
		s.out.bulk = proc.NewSocket(protocol.FDBulk)
		s.lines.Bulk = s.out.bulk
	}
	if s.has(protocol.CapNested) {
		able := append(slices.Clone(s.abilities), protocol.CapPool)
		s.client = &Client{Writer: s.out, able: able, OnLog: func(*Labels, *wproto.Record) {}}
	}
}

// start runs the start-up code. If that fails, the request id gets the error.
func (s *Server) start(id protocol.ID, args protocol.Payload) bool {
	s.mu.Lock()
	ended := s.ended || s.halted
	s.mu.Unlock()
	if ended {
		return false
	}
	welcome, err := s.Start(args)
	if err != nil {
		cause := *AsError(err, 0)
		cause.Code, cause.Message = protocol.CodeStartup, "start-up failed: "+cause.Message
		s.fail(id, protocol.ExitStartup, &cause)
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.started, s.welcome, s.slots = true, welcome, max(welcome.Concurrency, 1)
	return true
}

// fail answers id with err and ends the Server.
func (s *Server) fail(id protocol.ID, status int, err *wproto.Error) {
	if !id.IsZero() {
		m := wproto.Outcome{Error: err}.Reply()
		m.ID = id
		s.out.put(&m)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended, s.err = true, &ExitError{status, err}
}
