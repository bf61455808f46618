// Package conn is one wproto connection over any byte stream. Either side can send jobs and be sent them, so a [Conn]
// has a half for each direction. The two sides differ only in who greets whom, and in what they make of a bad line.
package conn

import (
	"io"
	"slices"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/frame"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// Streams are what a connection runs on. In may return 0 rather than wait. A stream that has the method Grow() is told
// of large messages, and one that has TryWrite([]byte) int is written by the sender itself, as far as that is immediate.
type Streams struct {
	In  io.Reader
	Out io.WriteCloser

	BulkIn  io.Reader // for large blobs; optional, like the rest
	BulkOut io.Writer
	Ticket  func() uint64 // takes the next ticket, or returns 0
}

// Host is what the side that greets does with what it reads. Every field but Trace is required, and only Nested may block.
type Host struct {
	Replies func([]wire.Answer)                 // takes the answers that one read has brought; valid during the call
	Log     func(job *Labels, r *wproto.Record) // takes the records that no caller wants; job is nil for one of no job
	Stalled func(id uint64)                     // is told when [Conn.Stalled] may have changed
	Output  func(line []byte)                   // takes a line that is not a message
	Trace   func(arrow string, line []byte)     // sees every message
	Kill    func()                              // ends the worker, and with it the input
	Grace   time.Duration                       // how long a line may go on past the limit

	// Nested takes a job that the job parent has sent. It may block.
	Nested func(parent uint64, req wproto.Request) (*wproto.Job, error)
}

// Conn is one end of a connection.
type Conn struct {
	// These are fixed once the handshake is over.
	host    *Host // nil on the side that is greeted
	limits  protocol.Limits
	welcome wire.Welcome // its capabilities are those in effect
	plain   bool         // the other side knows only JSON-RPC
	out     *writer

	reader
	calls  calls  // the jobs that this side has sent
	server server // those that it has been sent
}

// NewHost returns the side that calls Greet, and then ReadOnce whenever more has come.
func NewHost(streams Streams, limits protocol.Limits, host Host) *Conn {
	c := &Conn{host: &host, limits: limits}
	c.attach(streams, limits.Line)
	return c
}

// NewWorker returns the side that calls Serve. The limits hold wherever the host states none.
func NewWorker(streams Streams, limits protocol.Limits, service Service) *Conn {
	c := &Conn{limits: limits}
	c.attach(streams, limits.Line)
	c.server.init(c, service, 1)
	return c
}

func (c *Conn) attach(streams Streams, lineLimit int) {
	c.in, c.lines = streams.In, frame.NewReader(streams.In)
	c.lines.Limit, c.lines.Bulk = lineLimit, streams.BulkIn
	c.out = newWriter(streams.Out, streams.BulkOut)
	if c.host != nil {
		c.out.trace = c.host.Trace
	}
}

// Has reports whether a capability is in effect.
func (c *Conn) Has(capability string) bool {
	return slices.Contains(c.welcome.Capabilities, capability)
}

// Plain reports whether the other side knows only JSON-RPC.
func (c *Conn) Plain() bool { return c.plain }

// Limits returns the host's limits. A worker knows them by the time that Start is called.
func (c *Conn) Limits() protocol.Limits { return c.limits }

// Flush starts writing what Send, Cancel and CloseOutput have prepared, and does not block.
func (c *Conn) Flush() { c.out.flush() }

// Written reports whether the connection holds nothing that it has yet to write.
func (c *Conn) Written() bool { return c.out.unsent.Load() == 0 }

// CloseOutput has the outgoing stream closed, after what was sent before.
func (c *Conn) CloseOutput() { c.out.close() }
