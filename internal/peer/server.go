package peer

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/proc"
	"github.com/wproto/wproto/protocol"
)

// Server is the side of a connection that runs jobs.
//
// Its goroutines take turns at two roles, reading the wire and running a job. The one that reads a job runs it, and
// another takes over the reading only if a slot is still free or the handler needs the wire. So a worker with one slot
// normally does everything on one goroutine.
type Server struct {
	// Handle takes each job, and must call Reply, then or later.
	Handle func(*Exchange)
	// Blocking says that Handle runs the job before it returns.
	Blocking bool
	// Pool says that jobs run in other processes, which have output of their own.
	Pool bool
	// Stores says that jobs are stored, and that Handle calls Stored for each.
	Stores bool
	// Resize, if it is set, serves rpc.resize.
	Resize func(workers int) error
	// Start runs once before the first job, and returns the worker's slots, methods and limits.
	Start func(args protocol.Payload) (protocol.Welcome, error)

	// Only the goroutine that reads uses these, or sets them before the first job.
	wire
	started bool
	limits  protocol.Limits
	slots   int
	tickets bool
	abilities
	client   *Client // for nested jobs, if they are available
	logLevel string

	unmetered atomic.Bool // no more credit can come

	mu       sync.Mutex
	waiting  []*Exchange               // received and not started, in order
	backlog  int                       // their size in bytes
	running  []*Exchange               // in no order; each knows its slot
	open     map[protocol.ID]*Exchange // both of those by id; kept only once a control message has needed it
	reading  bool                      // a goroutine holds the reader's role
	starting bool                      // a goroutine is in a Handle that does not block, which keeps jobs in order
	ended    bool                      // there will be no more input
	halted   bool                      // Serve returns once the running jobs have ended
	retired  bool                      // jobs are answered "not started"
	err      error                     // what Serve returns
	done     chan struct{}
}

// maxBacklog is the bytes of waiting requests that stop the reading, and of unread replies that stop jobs from starting.
const maxBacklog = 64 << 20

// work takes whichever role is open, until neither is.
func (s *Server) work() {
	s.mu.Lock() // with no deferred Unlock, since a handler can end the goroutine
	for {
		switch {
		case s.canStart():
			s.startNext()
		case s.canRead():
			s.checkDone()
			s.reading = true
			s.mu.Unlock()
			more := s.read()
			s.mu.Lock()
			if s.reading, s.ended = false, s.ended || !more; s.ended {
				if s.unmetered.Store(true); s.client != nil {
					go s.client.abandon()
				}
				for _, x := range s.running {
					x.grant(0)
				}
			}
		default:
			s.checkDone()
			s.mu.Unlock()
			return
		}
	}
}

func (s *Server) canStart() bool {
	return len(s.waiting) > 0 && len(s.running) < s.slots && !s.starting
}

func (s *Server) canRead() bool { return !s.reading && !s.ended && s.backlog < maxBacklog }

func (s *Server) checkDone() {
	if (s.ended || s.halted) && len(s.waiting) == 0 && len(s.running) == 0 {
		select {
		case s.done <- struct{}{}:
		default:
		}
	}
}

// swamped reports whether requests have piled up behind replies that their sender does not read.
func (s *Server) swamped() bool {
	const mostWaiting = 1 << 17
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.out.clogged() && (len(s.waiting) > mostWaiting || s.backlog > s.limits.Line+s.limits.Blob+maxBacklog)
}

// attend has the wire read while the caller is busy.
func (s *Server) attend() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.canRead() {
		go s.work()
	}
}

func (s *Server) accept(x *Exchange) {
	x.server = s
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return
	}
	s.waiting = append(s.waiting, x)
	s.backlog += Size(&x.Request)
	if s.open != nil {
		s.open[x.id] = x
	}
}

// find returns the unanswered job with that id, or nil.
func (s *Server) find(id protocol.ID) *Exchange {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		s.open = map[protocol.ID]*Exchange{}
		for _, x := range slices.Concat(s.running, s.waiting) {
			s.open[x.id] = x
		}
	}
	if id.IsZero() {
		return nil
	}
	return s.open[id]
}

// startNext is called with mu held, and releases it while the job is handled.
func (s *Server) startNext() {
	x := s.waiting[0]
	if s.waiting[0] = nil; len(s.waiting) == 1 {
		s.waiting = s.waiting[:0]
	} else {
		s.waiting = s.waiting[1:]
	}
	s.backlog -= Size(&x.Request)
	x.slot, s.running = len(s.running), append(s.running, x)
	if x.refusal == nil && (s.retired || !s.takeTicket(x.id.Int())) {
		x.refusal = protocol.Errorf(protocol.CodeNotStarted, "not started")
	}
	if x.refusal == nil && x.cancelled() {
		x.refusal = wproto.Outcome{Error: &wproto.Error{Code: protocol.CodeCancelled, Message: "cancelled", NotStarted: true}}.Reply().Error
	}
	if s.starting = !s.Blocking; s.Blocking && (s.canStart() || s.canRead() && len(s.running) < s.slots) {
		go s.work()
	}
	s.mu.Unlock()
	if !s.Blocking && s.out.clogged() {
		s.out.sync()
	}
	if x.refusal != nil {
		s.answer(x, &protocol.Message{Reply: true, Error: x.refusal})
	} else {
		if x.Request.Timeout > 0 {
			x.deadline = time.Now().Add(x.Request.Timeout)
		}
		s.handle(x)
	}
	s.mu.Lock()
	s.starting = false
}

// ErrGoexit is the error of code that ended its goroutine, as testing's FailNow does.
var ErrGoexit = errors.New("runtime.Goexit was called")

// handle calls Handle. If that ends the goroutine, its job fails, and the worker retires since no hook has run.
func (s *Server) handle(x *Exchange) {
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

func (s *Server) takeTicket(id uint64) bool {
	if !s.tickets || id == 0 {
		return true
	}
	for {
		switch ticket := proc.TakeTicket(protocol.FDTickets); {
		case ticket == 0 || ticket == id:
			return ticket == id
		case ticket > id:
			s.err = &ExitError{protocol.ExitProtocol, fmt.Errorf("the host sent job %d with ticket %d", id, ticket)}
			s.retired, s.ended = true, true
			return false
		}
	}
}

// answer writes a job's reply, and then frees its slot.
func (s *Server) answer(x *Exchange, m *protocol.Message) {
	const few = 4
	s.mu.Lock()
	crowded := len(s.running) > few // more replies are likely to follow at once
	s.retired = s.retired || x.retire
	if s.retired {
		m.Meta = &protocol.Meta{Retire: true}
	}
	s.mu.Unlock()

	if m.ID = x.id; x.batch != nil || !s.has(protocol.CapBlobs) {
		m.Payload = m.Payload.Inline()
	}
	s.fit(m)
	if x.batch != nil {
		x.batch.add(m, s.out)
	} else if !m.ID.IsZero() {
		s.out.put(m)
	}
	switch {
	case s.Blocking:
		s.out.sync()
	case crowded:
		s.out.flushSoon()
	default:
		s.out.Flush()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.running) - 1
	s.running[last].slot, s.running[x.slot] = x.slot, s.running[last]
	s.running[last], s.running = nil, s.running[:last]
	if s.open != nil && s.open[x.id] == x {
		delete(s.open, x.id)
	}
	if !s.Blocking && s.canStart() {
		go func() {
			s.out.sync()
			s.work()
		}()
	}
	s.checkDone()
}

// fit brings a reply within the host's limits. An error loses its data and then the end of its message.
func (s *Server) fit(m *protocol.Message) {
	over := s.limits.Check(m)
	switch {
	case over == nil:
	case m.Error == nil:
		m.Payload, m.Error = protocol.Payload{}, over
	default:
		const envelope, escaped = 128, 6
		keep := min(len(m.Error.Message), max(s.limits.Line-envelope, 0)/escaped)
		m.Error = &protocol.Error{Code: m.Error.Code, Message: m.Error.Message[:keep]}
	}
}

// Drain makes Serve return once the running jobs have ended. No other job starts.
func (s *Server) Drain() { s.halt() }

// Stop is Drain, and cancels the running jobs.
func (s *Server) Stop() {
	for _, x := range s.halt() {
		x.cancel()
	}
}

func (s *Server) halt() []*Exchange {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retired, s.halted = true, true
	s.checkDone()
	return slices.Clone(s.running)
}
