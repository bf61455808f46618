// Package worker turns a Go program into a wproto worker.
//
//	w := worker.New()
//	worker.Handle(w, "add", func(ctx context.Context, p struct{ A, B int }) (int, error) { return p.A + p.B, nil })
//	w.Main()
//
// A [Worker] is also a [wproto.Runner], so a test can call its handlers with [wproto.Call] and no process.
package worker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/conn"
	"github.com/wproto/wproto/internal/stdio"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// pollTime is how long a worker polls for its next job before it sleeps.
const pollTime = 25 * time.Microsecond

// Worker holds handlers and hooks. Set its fields and register its handlers before it runs. Every field is optional.
type Worker struct {
	// Concurrency is how many jobs run at once, each on a goroutine of its own. The default is 1.
	Concurrency int

	// OnStart runs once, before any job, with the host's start-up arguments. An error fails the start-up.
	OnStart func(args wproto.Payload) error
	// OnShutdown runs after the last job, in Run or Shutdown, if the start-up succeeded.
	OnShutdown func() error
	// BeforeJob runs before each handler. An error fails the job, and the handler does not run.
	BeforeJob func(ctx context.Context) error
	// AfterJob runs after each job of a known method, whatever its outcome, before the reply.
	// After an error the job keeps its outcome, but the worker retires: it starts no more jobs, and the host replaces it.
	AfterJob func(ctx context.Context) error

	methods  map[string]method
	once     sync.Once
	startErr error
	started  atomic.Bool

	localOnce sync.Once
	local     *local
}

// New returns a Worker with no handlers, as the zero Worker is.
func New() *Worker { return &Worker{} }

// Run serves jobs on stdin and stdout until the input ends or SIGTERM comes, and returns once its jobs and OnShutdown
// have ended. From its start, whatever the program prints stays off the wire. Call it once.
func (w *Worker) Run() error {
	w.introduce()
	streams, err := stdio.Seize(pollTime)
	if err != nil {
		return err
	}
	var restore *restorer
	start := func(args wproto.Payload) (wire.Welcome, error) {
		welcome, err := w.start(args)
		restore = newRestorer()
		return welcome, err
	}
	handle := func(x *conn.Incoming) {
		restore.enter()
		outcome, spoiled := w.run(x, &x.Request)
		if spoiled != nil {
			reportSpoiled(spoiled)
			x.Retire()
		}
		untidy := restore.leave()
		if untidy != nil {
			Logger(x).Warn("the worker retires", "reason", untidy)
			x.Retire()
		}
		x.Reply(outcome)
	}
	host := streams.Connect(protocol.Limits{}, conn.Service{Start: start, Handle: handle})
	terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	defer context.AfterFunc(terminated, host.Stop)()

	err = host.Serve()
	return errors.Join(err, w.shutDown())
}

// shutDown runs OnShutdown once, if the start-up succeeded.
func (w *Worker) shutDown() error {
	running := w.started.Swap(false)
	if !running || w.OnShutdown == nil {
		return nil
	}
	return guardApart(w.OnShutdown)
}

// Main calls Run, prints any error, and exits with the status that the protocol gives for it.
func (w *Worker) Main() {
	err := w.Run()
	if err != nil {
		fmt.Fprintln(os.Stderr, "wproto:", err)
	}
	os.Exit(wire.ExitStatus(err))
}

func (w *Worker) start(args wproto.Payload) (wire.Welcome, error) {
	w.once.Do(func() {
		if w.Concurrency < 0 {
			w.startErr = fmt.Errorf("the worker's Concurrency is %d, and cannot be negative", w.Concurrency)
		} else if w.OnStart != nil {
			if err := guardApart(func() error { return w.OnStart(args) }); err != nil {
				w.startErr = describe(err)
			}
		}
		w.started.Store(w.startErr == nil)
	})
	welcome := wire.Welcome{Concurrency: max(w.Concurrency, 1)}
	for _, name := range slices.Sorted(maps.Keys(w.methods)) {
		welcome.Methods = append(welcome.Methods, w.methods[name].Method)
	}
	return welcome, w.startErr
}

// run runs one job between its hooks. The error is the after-job hook's.
func (w *Worker) run(ctx context.Context, req *wproto.Request) (outcome wproto.Outcome, spoiled error) {
	m, ok := w.methods[req.Method]
	if !ok {
		return wproto.Outcome{Error: wire.Errorf(protocol.CodeMethodNotFound, "method not found: %s", req.Method)}, nil
	}
	err := guard(func() (err error) {
		if w.BeforeJob != nil {
			err = w.BeforeJob(ctx)
		}
		if err == nil {
			outcome, err = m.call(ctx, req.Params)
		}
		return err
	})
	if err != nil {
		outcome = wproto.Outcome{Error: failure(ctx, err)}
	}
	if w.AfterJob != nil {
		spoiled = guard(func() error { return w.AfterJob(context.WithoutCancel(ctx)) })
	}
	return outcome, spoiled
}

func reportSpoiled(err error) { fmt.Fprintln(os.Stderr, "wproto: the after-job hook failed:", err) }
