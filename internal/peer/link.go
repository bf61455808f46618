package peer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/protocol"
)

// Link is a host's side of its connection to one worker. One goroutine calls Handshake and then Read.
type Link struct {
	Client
	Welcome protocol.Welcome // set by Handshake; its capabilities are those in effect

	hooks   LinkHooks
	lines   *protocol.Reader
	limits  protocol.Limits
	private bool // every line on the wire is a message
}

// LinkHooks are what a Link needs from the worker's owner. None may block.
type LinkHooks struct {
	Output func(line []byte)            // takes a line on stdout that is not a message
	Trace  func(arrow string, l []byte) // sees every message; optional
	Kill   func()                       // ends the worker, and with it the input
	Grace  time.Duration                // how long a line may go on past the limit
}

// NewLink returns a Link on the worker's stdout and stdin.
func NewLink(stdout io.Reader, stdin io.WriteCloser, limits protocol.Limits, hooks LinkHooks) *Link {
	l := &Link{hooks: hooks, limits: limits}
	l.attach(stdout, stdin)
	return l
}

func (l *Link) attach(in io.Reader, out io.WriteCloser) {
	l.lines, l.Writer = protocol.NewReader(in), newWriter(out)
	l.lines.Limit = l.limits.Line
	if l.hooks.Trace != nil {
		l.trace = func(line []byte) { l.hooks.Trace("-->", line) }
	}
}

// Has reports whether a capability is in effect.
func (l *Link) Has(capability string) bool {
	return slices.Contains(l.Welcome.Capabilities, capability)
}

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
	return nil
}

// MoveToPipes moves the wire to the private pipes, and returns what had been read of stdout beyond the handshake.
func (l *Link) MoveToPipes(in io.Reader, out io.WriteCloser) []byte {
	rest := l.lines.Rest()
	l.Close()
	l.Flush()
	l.attach(in, out)
	l.private = true
	return rest
}

// Read delivers replies until the worker's output ends, in batches that are valid during the call. If it had to kill
// the worker, it returns the reason.
func (l *Link) Read(deliver func([]Reply)) error {
	var batch []Reply
	flush := func() {
		if len(batch) > 0 {
			deliver(batch)
			clear(batch)
			batch = batch[:0]
		}
	}
	defer flush()
	for {
		if !l.lines.Ready() {
			flush()
		}
		m, retire, err := l.next()
		if err != nil {
			return nil //nolint:nilerr // the end of the wire; the process's exit tells the rest
		}
		if m.ID.Int() == 0 && m.Error != nil {
			id, open := l.oldest()
			if open > 1 && l.Welcome.Concurrency > 1 {
				l.hooks.Kill()
				return fmt.Errorf("a reply belongs to none of its jobs: %w", m.Error)
			}
			m.ID = protocol.IntID(id)
		}
		if reply, ok := l.settle(&m); ok {
			reply.Retire = reply.Retire || retire
			batch = append(batch, reply)
		} else if m.Reply {
			l.hooks.Output(m.Append(nil))
		}
	}
}

// next returns the next reply, with an error of the host's own in place of one that cannot be read. It returns the
// zero Message for any other line.
func (l *Link) next() (m protocol.Message, retire bool, err error) {
	line, err := l.line()
	if tooLong, ok := errors.AsType[*protocol.Error](err); ok {
		noise := !l.private && !bytes.HasPrefix(line, []byte("{"))
		l.hooks.Output(line[:min(len(line), 1024)])
		endless := time.AfterFunc(l.hooks.Grace, l.hooks.Kill)
		_ = l.lines.Skip() // the next read meets the same error
		if retire = !endless.Stop(); noise && !retire {
			return m, false, nil
		}
		return protocol.Message{Reply: true, Error: protocol.Errorf(protocol.CodeResultTooLarge, "%v", tooLong)}, retire, nil
	}
	if err != nil {
		return m, false, err
	}
	m, isMessage, fault := l.parse(line)
	switch {
	case fault != nil:
		fault = protocol.Errorf(protocol.CodeUnreadable, "unreadable reply: %v: %.200q", fault, line)
	case isMessage && m.Reply:
		if fault = l.limits.Check(&m); fault == nil {
			return m, false, nil
		}
	case isMessage && !l.plain:
		l.serve(&m)
		return protocol.Message{}, false, nil
	default:
		l.hooks.Output(line)
		return protocol.Message{}, false, nil
	}
	if !m.Reply {
		m.ID = protocol.NullID()
	}
	return protocol.Message{ID: m.ID, Reply: true, Error: fault}, false, nil
}

// serve takes a request or a notification from the worker.
func (l *Link) serve(m *protocol.Message) {
	if !m.ID.IsZero() {
		l.put(&protocol.Message{ID: m.ID, Reply: true, Error: protocol.Errorf(protocol.CodeMethodNotFound, "method not found: %s", m.Method)})
		l.Flush()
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
