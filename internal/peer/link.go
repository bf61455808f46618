package peer

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/frame"
	"github.com/wproto/wproto/internal/proc"
	"github.com/wproto/wproto/protocol"
)

// Link is a host's side of its connection to one worker. One goroutine calls Handshake and then Read.
type Link struct {
	Client
	Welcome protocol.Welcome // set by Handshake; its capabilities are those in effect
	// OnRequest takes a nested job from the job with the id parent. It runs on a goroutine of its own.
	OnRequest func(parent uint64, req wproto.Request) (*wproto.Job, error)

	hooks   LinkHooks
	lines   *frame.Reader
	limits  protocol.Limits
	private bool // every line on the wire is a message

	reading  sync.Mutex // the reader's role; guards the rest
	source   *proc.Source
	deliver  func([]Reply) time.Duration // set while Read runs
	slack    time.Duration               // what it last returned
	batch    []Reply
	partial  *received // a message whose blobs are on their way
	server   *Server   // for nested jobs, from the first
	overlong *overlong
	torrent  torrent
	traffic  int // bytes since it last held the heapFloor
	ended    bool
	fault    error
}

// received is a line that was meant as a message.
type received struct {
	protocol.Message
	fault *protocol.Error
	size  int // of the line and the blobs
}

// overlong is a line over the limit, whose end has yet to come.
type overlong struct {
	err   error
	noise bool
	kill  *time.Timer
}

// LinkHooks are what a Link needs from the worker's owner. None may block.
type LinkHooks struct {
	Output func(line []byte)            // takes a line on stdout that is not a message
	Trace  func(arrow string, l []byte) // sees every message; optional
	Kill   func()                       // ends the worker, and with it the input
	Grace  time.Duration                // how long a line may go on past the limit
}

// NewLink returns a Link on the worker's stdout and stdin.
func NewLink(stdout *proc.Source, stdin io.WriteCloser, limits protocol.Limits, hooks LinkHooks) *Link {
	l := &Link{hooks: hooks, limits: limits}
	l.attach(stdout, stdin)
	return l
}

func (l *Link) attach(in *proc.Source, out io.WriteCloser) {
	l.source, l.lines, l.Writer = in, frame.NewReader(in), newWriter(out)
	l.lines.Limit = l.limits.Line
	if l.hooks.Trace != nil {
		l.trace = func(line []byte) { l.hooks.Trace("-->", line) }
	}
}

// Has reports whether a capability is in effect.
func (l *Link) Has(capability string) bool {
	return l.able.has(capability)
}

// Unread reports whether the worker has written something that has yet to be read.
func (l *Link) Unread() bool { return l.source.Unread() > 0 }

// Reading reports whether something that the worker wrote has been read, and not yet delivered.
func (l *Link) Reading() bool {
	if !l.reading.TryLock() {
		return true
	}
	defer l.reading.Unlock()
	return l.partial != nil || l.lines.Buffered() > 0
}

// Plain reports whether the worker knows only JSON-RPC.
func (l *Link) Plain() bool { return l.plain }

// Handshake greets the worker. It returns io.EOF if the worker's output ends first.
func (l *Link) Handshake(hello protocol.Hello) error {
	hello.Protocol, hello.Limits = protocol.Version, l.limits
	greeting := notification(protocol.MethodInitialize, hello)
	l.lastID = 1
	greeting.ID = protocol.IntID(l.lastID)
	l.put(greeting)
	l.Flush()

	l.lines.Limit = max(l.limits.Line, 1<<20) // a low limit on jobs should not refuse the list of methods
	defer func() { l.lines.Limit = l.limits.Line }()
	for {
		l.source.Each(func() bool {
			for !l.lines.Ready() {
				if !l.lines.Fill() {
					return true
				}
			}
			return false
		})
		line, err := l.line()
		if err != nil {
			return err
		}
		m, isMessage, fault := l.parse(line)
		switch {
		case fault != nil:
			return fmt.Errorf("its answer to the handshake is unreadable: %w: %.200q", fault, line)
		case isMessage && m.Method == protocol.MethodInitialize:
			return errors.New("it echoes its input, so it is not a worker")
		case isMessage && m.Reply && (m.ID == greeting.ID || m.Error != nil):
			return l.welcome(&m, hello.Capabilities)
		}
		l.hooks.Output(line)
	}
}

func (l *Link) welcome(m *protocol.Message, offered []string) error {
	w := &l.Welcome
	switch {
	case m.Error != nil && (m.Error.Code == protocol.CodeStartup || m.Error.Code == protocol.CodeVersion):
		return wproto.OutcomeOf(*m).Error
	case m.Error != nil:
		l.plain = true
	case m.Payload.Decode(w) != nil || w.Protocol != protocol.Version:
		return fmt.Errorf("its answer to the handshake is not for protocol %d: %.200s "+
			"(a plain JSON-RPC server must answer an unknown method with an error)", protocol.Version, m.Payload)
	}
	w.Concurrency = max(w.Concurrency, 1)
	w.Capabilities = slices.DeleteFunc(w.Capabilities, func(c string) bool { return !slices.Contains(offered, c) })
	l.able = w.Capabilities
	return nil
}

// MoveToPipes moves the wire to the private pipes, and returns what had been read of stdout beyond the handshake.
func (l *Link) MoveToPipes(in *proc.Source, out io.WriteCloser) []byte {
	rest := l.lines.Rest()
	l.Close()
	l.Flush()
	l.attach(in, out)
	l.private = true
	return rest
}

// UseBulk moves large blobs to a socket, which in reads. It comes after MoveToPipes.
func (l *Link) UseBulk(socket *proc.Socket, in io.Reader) { l.bulk, l.lines.Bulk = socket, in }
