package spawner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/conn"
	"github.com/wproto/wproto/internal/proc"
	"github.com/wproto/wproto/internal/runner"
	"github.com/wproto/wproto/internal/text"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// worker is the executor for a process that speaks the protocol.
type worker struct {
	*child
	link      *conn.Conn
	welcome   wire.Welcome
	source    *proc.Source
	lastID    uint64
	onStall   func(uint64)
	onRequest func(uint64, wproto.Request) (*wproto.Job, error)

	reading sync.Mutex // the reader's role
	deliver func([]conn.Reply) time.Duration
	slack   time.Duration
	about   traits
	grace   time.Duration

	printing atomic.Uint64 // the wire id of the job that owns stdout and stderr, if any
	held     atomic.Int64  // how many of the two wait for that job's reader
}

func startWorker(ctx context.Context, prog *program, cfg *Config, notes *notes) (executor, error) {
	spec, err := prog.spec()
	if err != nil {
		return nil, err
	}
	c, err := startChild(spec, notes)
	if err != nil {
		return nil, proc.NameLimit(err)
	}
	w := &worker{child: c, grace: cfg.Grace, source: c.stdout.source, lastID: conn.GreetingID}
	hooks := conn.Host{
		Output: c.stdout.line, Kill: c.kill, Grace: cfg.Grace,
		Replies: func(replies []conn.Reply) { w.slack = w.deliver(replies) },
		Log:     func(job *conn.Labels, r *wproto.Record) { notes.record(w.about.pid, job, r) },
		Stalled: func(id uint64) { w.onStall(id) },
		Nested:  func(parent uint64, req wproto.Request) (*wproto.Job, error) { return w.onRequest(parent, req) },
	}
	if cfg.Logger.IsTrace() {
		hooks.Trace = func(arrow string, line []byte) {
			const longest = 4 << 10
			notes.log(hclog.Trace, arrow+" "+text.Printable(string(line[:min(len(line), longest)])), "pid", c.process.PID)
		}
	}
	w.link = conn.NewHost(conn.Streams{In: w.source, Out: c.stdin}, cfg.Limits, hooks)
	if err := w.greet(ctx, prog, cfg); err != nil {
		return nil, err
	}

	welcome, sink := &w.welcome, c.stdin
	pipes := w.link.Has(protocol.CapPipes)
	streams := conn.Streams{In: c.fromWorker, Out: c.toWorker}
	if pipes && w.link.Has(protocol.CapBulk) {
		streams.BulkIn, streams.BulkOut = c.bulkIn, c.bulk
	} else {
		c.closeBulk()
	}
	if pipes {
		w.source, sink = c.fromWorker, c.toWorker
		c.stdout.write(w.link.Move(streams))
		c.drain(c.stdout)
	}
	w.about = traits{
		pid: c.follow(welcome.PID, cfg.Grace), slots: welcome.Concurrency,
		limits: cfg.Limits.Min(welcome.Limits), methods: welcome.Methods, blobs: w.link.Has(protocol.CapBlobs),
		alone: w.link.Has(protocol.CapOutput) && w.link.Has(protocol.CapPipes),
	}
	w.about.relays, w.about.local = w.link.Has(protocol.CapPool), w.link.Has(protocol.CapPipes)
	w.about.output, w.about.announces = w.about.alone || w.about.relays, w.about.relays || w.link.Has(protocol.CapStarted)
	if w.link.Has(protocol.CapTickets) {
		w.about.room = sink.Capacity() / 2 // a pipe's pages can be half empty
	}
	return w, nil
}

// greet makes the handshake. If that fails, it ends the process and says why.
func (w *worker) greet(ctx context.Context, prog *program, cfg *Config) error {
	timeout := cfg.StartTimeout
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errStartTimeout)
	defer cancel()
	greeted, killed := make(chan struct{}), make(chan bool, 1)
	go func() { killed <- w.killUnless(ctx, greeted) }()
	offer := []string{
		protocol.CapPipes, protocol.CapTickets, protocol.CapCancel, protocol.CapItems, protocol.CapProgress,
		protocol.CapLog, protocol.CapOutput, protocol.CapBlobs, protocol.CapPool, protocol.CapNested, protocol.CapStarted,
	}
	if w.bulk != nil {
		offer = append(offer, protocol.CapBulk)
	}
	var err error
	w.welcome, err = w.link.Greet(wire.Hello{
		Capabilities: offer,
		LogLevel:     min(max(cfg.Logger.GetLevel(), hclog.Trace), hclog.Info).String(), // a caller may want more than the logger
		Inodes:       w.inodes, Args: prog.args,
	}, w.source.Each)
	close(greeted)
	tooLate := <-killed
	if err == nil && w.link.Plain() && prog.args.Size() > 0 {
		err = errors.New("it is a plain JSON-RPC server, which cannot be given start-up arguments")
	}
	if err == nil && !tooLate {
		return nil
	}

	said, answered := errors.AsType[*wproto.Error](err)
	if !answered && !errors.Is(err, io.EOF) {
		w.kill()
	}
	w.closeInput()
	w.flush()
	e := w.bury(w.grace)
	w.release()
	var why string
	switch {
	case tooLate:
		why, err = fmt.Sprintf("%v (%v)", context.Cause(ctx), timeout), context.Cause(ctx)
	case errors.Is(err, io.EOF):
		why = "it " + w.exit.String()
	case answered:
		e.Type, e.File, e.Line, e.Trace, e.Cause, e.Details = said.Type, said.File, said.Line, said.Trace, said.Cause, said.Details
		why = fmt.Sprintf("%v (it %v)%s", err, w.exit, origin(said))
	default:
		why = err.Error()
	}
	e.Code, e.Message = protocol.CodeNoWorker, fmt.Sprintf("worker %q did not start: %s", strings.Join(prog.command, " "), why)
	if printed := strings.TrimSpace(w.stdout.tail() + e.Stderr); printed != "" {
		e.Message += "\nit printed:\n" + printed
	}
	return &startError{e, errors.Is(err, errStartTimeout)}
}

// killUnless kills the worker once ctx has ended, unless it has been greeted, and reports whether it did.
func (w *worker) killUnless(ctx context.Context, greeted <-chan struct{}) bool {
	select {
	case <-greeted:
		return false
	case <-ctx.Done():
	}
	select {
	case <-greeted: // its answer came while the host was suspended
		return false
	case <-time.After(readTime):
		w.kill()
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

func (w *worker) traits() *traits { return &w.about }

func (w *worker) run(deliver func([]conn.Reply) time.Duration) *wproto.Error {
	w.reading.Lock()
	w.deliver = func(replies []conn.Reply) time.Duration {
		for i := 0; i < len(replies) && w.printing.Load() != 0; i++ {
			if w.printing.CompareAndSwap(replies[i].ID, 0) {
				w.lend(nil)
			}
		}
		return deliver(replies)
	}
	w.reading.Unlock()
	var violation error
	w.source.Each(func() (more bool) {
		w.reading.Lock()
		defer w.reading.Unlock()
		w.slack = 0
		for w.link.ReadOnce() {
		}
		w.source.Doze(w.slack)
		ended, fault := w.link.Ended()
		violation = fault
		return !ended
	})
	e := w.bury(w.grace)
	if violation != nil {
		e.Message = fmt.Sprintf("worker %d was killed for a protocol violation: %v", e.PID, violation)
	}
	return e
}

func (w *worker) send(tasks []*task) int {
	if w.about.room > 0 {
		tasks = tasks[:w.tickets.Issue(w.lastID+1, len(tasks))]
	}
	for _, t := range tasks {
		if t.output && w.about.alone {
			w.lend(&t.Driver)
			w.printing.Store(w.lastID + 1)
		}
		w.lastID++
		t.wireID = w.lastID
		w.link.Send(t.wireID, t.outgoing(t.s.now), &t.Driver)
	}
	return len(tasks)
}

// lend gives stdout and stderr to a job, or with nil back to the log.
func (w *worker) lend(job *runner.Driver) {
	w.stdout.lend(job, wproto.StdoutUpdate, w.hold)
	w.stderr.lend(job, wproto.StderrUpdate, w.hold)
}

// hold lets a job whose output waits give up its slot, since its reader may be waiting for another job.
func (w *worker) hold(change int) {
	w.held.Add(int64(change))
	w.onStall(w.printing.Load())
}

func (w *worker) takeBack() uint64 { return w.tickets.TakeBack() }

func (w *worker) attach(onStall func(uint64), onRequest func(uint64, wproto.Request) (*wproto.Job, error)) {
	w.onStall, w.onRequest = onStall, onRequest
}

func (w *worker) stalled(wireID uint64) bool {
	return w.link.Stalled(wireID) || w.held.Load() > 0 && w.printing.Load() == wireID
}

func (w *worker) midJob(jobs int) bool {
	taken := jobs - w.tickets.Left()
	return (w.about.room == 0 || taken > 0 && taken <= w.about.slots) && w.source.Unread() == 0
}

func (w *worker) cancel(wireID uint64) {
	if w.link.Has(protocol.CapCancel) {
		w.link.Cancel(wireID)
	}
}

func (w *worker) poll(done func() bool, limit time.Duration) {
	if !w.reading.TryLock() {
		return
	}
	defer w.reading.Unlock()
	if ended, _ := w.link.Ended(); ended || w.deliver == nil {
		return
	}
	w.source.Mute(true)
	for began := time.Now(); !done() && time.Since(began) < limit; {
		if !w.link.ReadOnce() {
			proc.Yield()
		}
	}
	w.source.Mute(false)
	for w.link.ReadOnce() {
	}
}

func (w *worker) unread() bool {
	if w.source.Unread() > 0 || !w.reading.TryLock() {
		return true
	}
	defer w.reading.Unlock()
	return w.link.MidMessage()
}

func (w *worker) memory() int64                   { return w.process.Memory() }
func (w *worker) flush()                          { w.link.Flush() }
func (w *worker) closeInput()                     { w.link.CloseOutput() }
func (w *worker) signal(sig syscall.Signal) error { return w.process.Signal(sig) }

var errStartTimeout = errors.New("it did not answer the handshake within the start-up limit")

// startError is why a worker did not become ready.
type startError struct {
	err      *wproto.Error
	timedOut bool
}

func (e *startError) Error() string { return e.err.Message }
func (e *startError) Unwrap() error { return e.err }
