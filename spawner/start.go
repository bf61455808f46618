package spawner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/conn"
	"github.com/wproto/wproto/internal/proc"
	"github.com/wproto/wproto/internal/sched"
	"github.com/wproto/wproto/internal/text"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// launch starts w's process, and returns once it has answered the handshake.
func (prog *program) launch(ctx context.Context, w *worker) (link, error) {
	cfg, notes := &w.pool.cfg, w.pool.notes
	spec, err := prog.spec()
	if err != nil {
		return nil, err
	}
	c, err := startChild(spec, notes)
	if err != nil {
		return nil, proc.NameLimit(err)
	}
	l := &childLink{child: c, worker: w, source: c.stdout.source, sizeCheck: newSizeCheck(cfg)}
	host := conn.Host{
		Replies: l.replied, Stalled: w.stallChanged, Nested: w.submitNested,
		Output: c.stdout.line, Kill: c.kill, Grace: cfg.Grace,
		Log: func(job *conn.Labels, r *wproto.Record) { notes.record(l.traits.PID, job, r) },
	}
	if cfg.Logger.IsTrace() {
		host.Trace = func(arrow string, line []byte) {
			const longest = 4 << 10
			notes.log(hclog.Trace, arrow+" "+text.Printable(string(line[:min(len(line), longest)])), "pid", c.process.PID)
		}
	}
	l.conn = conn.NewHost(conn.Streams{In: l.source, Out: c.stdin}, cfg.Limits, host)
	welcome, err := l.greet(ctx, prog, cfg)
	if err != nil {
		return nil, err
	}
	l.applyWelcome(welcome, cfg)
	return l, nil
}

// applyWelcome puts into effect what the handshake has agreed.
func (l *childLink) applyWelcome(welcome wire.Welcome, cfg *Config) {
	has := l.conn.Has
	pipes, relays := has(protocol.CapPipes), has(protocol.CapPool)
	streams, sink := conn.Streams{In: l.fromWorker, Out: l.toWorker}, l.stdin
	if pipes && has(protocol.CapBulk) {
		streams.BulkIn, streams.BulkOut = l.bulkIn, l.bulk
	} else {
		l.closeBulk()
	}
	if pipes {
		l.source, sink = l.fromWorker, l.toWorker
		l.stdout.write(l.conn.Move(streams))
		l.drain(l.stdout)
	}
	l.traits = sched.Traits{
		PID: l.follow(welcome.PID, cfg.Grace), Slots: welcome.Concurrency, FirstID: conn.GreetingID + 1,
		Alone: pipes && has(protocol.CapOutput), Relays: relays,
	}
	if has(protocol.CapTickets) {
		l.traits.Room = sink.Capacity() / 2 // a pipe's pages can be half empty
	}
	l.abilities = abilities{
		slots: welcome.Concurrency, limits: cfg.Limits.Min(welcome.Limits), methods: welcome.Methods,
		blobs: has(protocol.CapBlobs), output: l.traits.Alone || relays, local: pipes,
		announces: relays || has(protocol.CapStarted), forks: !relays && has(protocol.CapStarted),
	}
}

// greet makes the handshake. If that fails, it ends the process and says why.
func (l *childLink) greet(ctx context.Context, prog *program, cfg *Config) (wire.Welcome, error) {
	timeout := cfg.StartTimeout
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errStartTimeout)
	defer cancel()
	greeted, killed := make(chan struct{}), make(chan bool, 1)
	go func() { killed <- l.killUnless(ctx, greeted) }()
	offer := []string{
		protocol.CapPipes, protocol.CapTickets, protocol.CapCancel, protocol.CapItems, protocol.CapProgress,
		protocol.CapLog, protocol.CapOutput, protocol.CapBlobs, protocol.CapPool, protocol.CapNested, protocol.CapStarted,
	}
	if l.bulk != nil {
		offer = append(offer, protocol.CapBulk)
	}
	welcome, err := l.conn.Greet(wire.Hello{
		Capabilities: offer,
		LogLevel:     min(max(cfg.Logger.GetLevel(), hclog.Trace), hclog.Info).String(), // a caller may want more than the logger
		Inodes:       l.inodes, Args: prog.args,
	}, l.source.Each)
	close(greeted)
	tooLate := <-killed
	if err == nil && l.conn.Plain() && prog.args.Size() > 0 {
		err = errors.New("it is a plain JSON-RPC server, which cannot be given start-up arguments")
	}
	if err == nil && !tooLate {
		return welcome, nil
	}

	said, answered := errors.AsType[*wproto.Error](err)
	if !answered && !errors.Is(err, io.EOF) {
		l.kill()
	}
	l.closeInput()
	l.flush()
	e := l.await(cfg.Grace)
	l.release()
	var why string
	switch {
	case tooLate:
		why, err = fmt.Sprintf("%v (%v)", context.Cause(ctx), timeout), context.Cause(ctx)
	case errors.Is(err, io.EOF):
		why = "it " + l.exit.String()
	case answered:
		e.Type, e.File, e.Line, e.Trace, e.Cause, e.Details = said.Type, said.File, said.Line, said.Trace, said.Cause, said.Details
		why = fmt.Sprintf("%v (it %v)%s", err, l.exit, origin(said))
	default:
		why = err.Error()
	}
	e.Code, e.Message = protocol.CodeNoWorker, fmt.Sprintf("worker %q did not start: %s", strings.Join(prog.command, " "), why)
	if printed := strings.TrimSpace(l.stdout.tail() + e.Stderr); printed != "" {
		e.Message += "\nit printed:\n" + printed
	}
	return welcome, &startError{e, errors.Is(err, errStartTimeout)}
}

// killUnless kills the worker once ctx has ended, unless it has been greeted, and reports whether it did.
func (l *childLink) killUnless(ctx context.Context, greeted <-chan struct{}) bool {
	select {
	case <-greeted:
		return false
	case <-ctx.Done():
	}
	select {
	case <-greeted: // its answer came while the host was suspended
		return false
	case <-time.After(sched.ReadTime):
		l.kill()
		return true
	}
}

// origin returns lines that tell where a start-up error came from, since its message is all that most programs print.
func origin(e *wproto.Error) string {
	var b strings.Builder
	for link := e; link != nil; link = link.Cause {
		if link != e {
			b.WriteString("\ncaused by: " + link.Message)
		}
		if link.Type != "" {
			b.WriteString("\n  type " + link.Type)
		}
		if link.File != "" {
			fmt.Fprintf(&b, "\n  at %s:%d", link.File, link.Line)
		}
	}
	if trace := strings.TrimRight(e.Trace, "\n"); trace != "" {
		b.WriteString("\ntrace:\n" + trace)
	}
	return b.String()
}

var errStartTimeout = errors.New("it did not answer the handshake within the start-up limit")

// startError is why a worker did not become ready.
type startError struct {
	err      *wproto.Error
	timedOut bool
}

func (e *startError) Error() string { return e.err.Message }
func (e *startError) Unwrap() error { return e.err }
