package conn

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// Service is what runs the jobs that one side is sent.
type Service struct {
	// Start runs once before the first job, and returns the worker's slots, methods and limits.
	Start func(args protocol.Payload) (wire.Welcome, error)
	// Handle takes each job, and must call Reply, then or later.
	Handle func(*Incoming)
	// Pool says that jobs run in other processes, and Handle does not wait for them.
	Pool bool
	// Stores says that jobs are stored, and that Handle calls Stored for each.
	Stores bool
	// Resize, if it is set, serves rpc.resize.
	Resize func(workers int) error
	// Transport, if it is set, offers more streams than the first two.
	Transport Transport
}

// Transport is the capabilities that depend on how a worker was started.
type Transport interface {
	// Claim returns those that the host's offer allows.
	Claim(hello *wire.Hello) []string
	// Open returns the streams for the capabilities in effect. If In is nil, messages stay where they were.
	Open(capabilities []string) Streams
}

// maxBacklog is the bytes of waiting requests that stop the reading, and of unread replies that stop jobs from starting.
const maxBacklog = 64 << 20

// server is the half of a connection that runs jobs.
//
// Its goroutines take turns at two roles, reading the wire and running a job. The one that reads a job runs it, and
// another takes over the reading only if a slot is still free or the handler needs the wire. So a worker with one slot
// normally does everything on one goroutine.
type server struct {
	// These are fixed before the first job.
	Service
	conn     *Conn
	limits   protocol.Limits
	logLevel string
	ticket   func() uint64 // nil without tickets
	started  bool
	slots    int

	inputEnded atomic.Bool   // so no more credit or replies can come
	handedOver chan struct{} // closed once that is so, and every job has been given to Handle
	done       chan struct{} // closed once Serve can return

	mu       sync.Mutex            // guards the rest; it is taken before a writer's
	waiting  []*Incoming           // received and not started, in order
	backlog  int                   // their size in bytes
	running  []*Incoming           // in no order; each knows its slot
	open     map[wire.ID]*Incoming // both of those by id; kept only once a control message has needed it
	reading  bool                  // a goroutine holds the reader's role
	starting bool                  // a goroutine is in a pool's Handle, which keeps jobs in order
	ended    bool                  // there will be no more input
	halted   bool                  // Serve returns once the running jobs have ended
	retired  bool                  // jobs are answered "not started"
	err      error                 // what Serve returns
}

func (s *server) init(c *Conn, service Service, slots int) {
	s.Service, s.conn, s.limits, s.slots = service, c, c.limits, slots
	s.handedOver, s.done = make(chan struct{}), make(chan struct{})
}

// has is Conn.Has for the jobs that this side runs. To its worker's jobs a host is a pool, which keeps their logs.
func (s *server) has(capability string) bool {
	if s.conn.host != nil && (capability == protocol.CapPool || capability == protocol.CapLog) {
		return capability == protocol.CapPool
	}
	return s.conn.Has(capability)
}

// Serve runs jobs until the input ends or Drain or Stop is called, and returns once they are answered.
func (c *Conn) Serve() error {
	s := &c.server
	c.out.putLine(nil) // ends whatever was printed before
	go s.work()
	<-s.done
	s.mu.Lock()
	out, err := c.out, s.err
	s.mu.Unlock()
	out.sync()
	return err
}

// HandedOver returns a channel that is closed once the input has ended, and all its jobs have been given to Handle.
func (c *Conn) HandedOver() <-chan struct{} { return c.server.handedOver }

// Drain makes Serve return once the running jobs have ended. No other job starts.
func (c *Conn) Drain() { c.server.halt() }

// Stop is Drain, and cancels the running jobs.
func (c *Conn) Stop() {
	for _, x := range c.server.halt() {
		x.cancel()
	}
}

func (s *server) halt() []*Incoming {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retired, s.halted = true, true
	s.checkDoneLocked()
	return slices.Clone(s.running)
}

// work takes whichever role is open, until neither is.
func (s *server) work() {
	s.mu.Lock() // with no deferred Unlock, since a handler can end the goroutine
	for {
		s.checkDoneLocked()
		switch {
		case s.canStartLocked():
			s.startNextLocked()
		case s.canReadLocked():
			s.readLocked()
		default:
			s.mu.Unlock()
			return
		}
	}
}

func (s *server) canStartLocked() bool {
	return len(s.waiting) > 0 && len(s.running) < s.slots && !s.starting
}

func (s *server) canReadLocked() bool { return !s.reading && !s.ended && s.backlog < maxBacklog }

// readLocked takes in one message, and releases mu meanwhile.
func (s *server) readLocked() {
	s.reading = true
	s.mu.Unlock()
	more := s.conn.awaitMessage()
	s.mu.Lock()
	s.reading = false
	s.ended = s.ended || !more
	if !s.ended {
		return
	}
	s.inputEnded.Store(true)
	go s.conn.abandonCalls()
	for _, x := range s.running {
		x.grant(0)
	}
}

func (s *server) checkDoneLocked() {
	if len(s.waiting) > 0 {
		return
	}
	if s.ended && !s.starting {
		closeOnce(s.handedOver)
	}
	if (s.ended || s.halted) && len(s.running) == 0 {
		closeOnce(s.done)
	}
}

func closeOnce(c chan struct{}) {
	select {
	case <-c:
	default:
		close(c)
	}
}

// swamped reports whether requests have piled up behind replies that their sender does not read.
func (s *server) swamped() bool {
	const mostWaiting = 1 << 17
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.conn.out.clogged() && (len(s.waiting) > mostWaiting || s.backlog > s.limits.Line+s.limits.Blob+maxBacklog)
}

// attend has the wire read while the caller is busy.
func (s *server) attend() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.canReadLocked() {
		go s.work()
	}
}

func (s *server) accept(x *Incoming) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return
	}
	s.waiting = append(s.waiting, x)
	s.backlog += wire.Size(&x.Request)
	if s.open != nil {
		s.open[x.id] = x
	}
}

// find returns the unanswered job with that id, or nil.
func (s *server) find(id wire.ID) *Incoming {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		s.open = map[wire.ID]*Incoming{}
		for _, x := range slices.Concat(s.running, s.waiting) {
			s.open[x.id] = x
		}
	}
	if id.IsZero() {
		return nil
	}
	return s.open[id]
}

// startNextLocked gives the first waiting job a slot, and releases mu while it is handled.
func (s *server) startNextLocked() {
	x := s.waiting[0]
	s.waiting[0] = nil
	if len(s.waiting) == 1 {
		s.waiting = s.waiting[:0]
	} else {
		s.waiting = s.waiting[1:]
	}
	s.backlog -= wire.Size(&x.Request)
	x.slot = len(s.running)
	s.running = append(s.running, x)
	switch {
	case x.refusal != nil:
	case s.retired || !s.takeTicketLocked(x.id.Int()):
		x.refusal = wire.Errorf(protocol.CodeNotStarted, "not started")
	case x.cancelled():
		x.refusal = &wproto.Error{Code: protocol.CodeCancelled, Message: "cancelled", NotStarted: true}
	}
	s.starting = s.Pool
	if !s.Pool && (s.canStartLocked() || s.canReadLocked() && len(s.running) < s.slots) {
		go s.work()
	}
	s.mu.Unlock()
	s.handle(x)
	s.mu.Lock()
	s.starting = false
}

// ErrGoexit is the error of code that ended its goroutine, as testing's FailNow does.
var ErrGoexit = errors.New("runtime.Goexit was called")

// handle calls Handle. If that ends the goroutine, its job fails, and the worker retires since no hook has run.
func (s *server) handle(x *Incoming) {
	if s.Pool && s.conn.out.clogged() {
		s.conn.out.sync()
	}
	if x.refusal != nil {
		s.answer(x, wproto.Outcome{Error: x.refusal})
		return
	}
	if x.Request.Timeout > 0 {
		x.deadline = time.Now().Add(x.Request.Timeout)
	}
	returned := false
	defer func() {
		if !returned {
			x.Retire()
			x.Reply(wproto.Outcome{Error: &wproto.Error{Code: protocol.CodeHandler, Message: ErrGoexit.Error(), Trace: string(debug.Stack())}})
			go s.work()
		}
	}()
	s.Handle(x)
	returned = true
}

// takeTicketLocked reports whether the job may start.
func (s *server) takeTicketLocked(id uint64) bool {
	if s.ticket == nil || id == 0 {
		return true
	}
	ticket := s.ticket()
	for ticket != 0 && ticket < id {
		ticket = s.ticket()
	}
	if ticket > id {
		s.err = &wire.ExitError{Status: protocol.ExitProtocol, Err: fmt.Errorf("the host sent job %d with ticket %d", id, ticket)}
		s.retired, s.ended = true, true
	}
	return ticket == id
}

// answer writes a job's reply, and then frees its slot.
func (s *server) answer(x *Incoming, outcome wproto.Outcome) {
	const few = 4
	m := wire.Reply(outcome)
	m.ID = x.id
	s.mu.Lock()
	crowded := len(s.running) > few // more replies are likely to follow at once
	s.retired = s.retired || x.retire
	if s.retired {
		m.Meta = &wire.Meta{Retire: true}
	}
	s.mu.Unlock()

	if x.batch != nil {
		m.Payload = wire.Inline(m.Payload)
	}
	s.conn.fitBlobs(&m)
	s.fit(&m)
	out := s.conn.out
	if x.batch != nil {
		x.batch.add(&m, out)
	} else if !m.ID.IsZero() {
		out.put(&m)
	}
	switch {
	case !s.Pool: // the next job may crash the process
		out.sync()
	case crowded:
		out.flushSoon()
	default:
		out.flush()
	}
	s.freeSlot(x)
}

func (s *server) freeSlot(x *Incoming) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.running) - 1
	moved := s.running[last]
	moved.slot, s.running[x.slot] = x.slot, moved
	s.running[last] = nil
	s.running = s.running[:last]
	if s.open != nil && s.open[x.id] == x {
		delete(s.open, x.id)
	}
	if s.Pool && s.canStartLocked() {
		go func() {
			s.conn.out.sync()
			s.work()
		}()
	}
	s.checkDoneLocked()
}

// fit brings a reply within the other side's limits. An error loses its data and then the end of its message.
func (s *server) fit(m *wire.Message) {
	over := m.Check(s.limits)
	switch {
	case over == nil:
	case m.Error == nil:
		m.Payload, m.Error = protocol.Payload{}, wire.EncodeError(over)
	default:
		const envelope, escaped = 128, 6
		keep := min(len(m.Error.Message), max(s.limits.Line-envelope, 0)/escaped)
		m.Error = &wire.Error{Code: m.Error.Code, Message: m.Error.Message[:keep]}
	}
}
