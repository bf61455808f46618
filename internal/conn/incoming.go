package conn

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// Incoming is one job that a [Conn] has received, and that job's context.
type Incoming struct {
	Request wproto.Request

	server   *server
	id       wire.ID
	batch    *batch
	refusal  *wproto.Error // the answer, if the line was not a job
	deadline time.Time
	parent   uint64
	job      atomic.Pointer[wproto.Job] // that it is relayed as
	retire   bool
	alone    bool // nothing had come after it when it was read
	slot     int

	mu       sync.Mutex
	ended    bool            // cancelled or answered
	ctx      context.Context // made when someone first looks
	stop     context.CancelFunc
	onCancel func()
	answered bool
	credit   int
	granted  chan struct{} // wakes a Push; nil if the job has no credit
	reported time.Time
}

type incomingKey struct{}

// From returns the Incoming that ctx is or derives from, or nil.
func From(ctx context.Context) *Incoming {
	x, _ := ctx.Value(incomingKey{}).(*Incoming)
	return x
}

// ID returns the job's id on the wire.
func (x *Incoming) ID() string { return x.id.String() }

// Limits returns the sender's limits.
func (x *Incoming) Limits() protocol.Limits { return x.server.limits }

// LogLevel returns the lowest level that the sender wants.
func (x *Incoming) LogLevel() string { return x.server.logLevel }

// Deadline implements context.Context.
func (x *Incoming) Deadline() (time.Time, bool) { return x.deadline, !x.deadline.IsZero() }

// Done implements context.Context.
func (x *Incoming) Done() <-chan struct{} { return x.watch().Done() }

// Err implements context.Context.
func (x *Incoming) Err() error { return x.watch().Err() }

// Value implements context.Context.
func (x *Incoming) Value(key any) any {
	if key == (incomingKey{}) {
		return x
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.ctx == nil {
		return nil
	}
	return x.ctx.Value(key)
}

// watch makes the real context, and has the wire read while the handler runs. A handler that never looks at its
// context pays for neither.
func (x *Incoming) watch() context.Context {
	x.mu.Lock()
	fresh := x.ctx == nil
	if fresh && x.deadline.IsZero() {
		x.ctx, x.stop = context.WithCancel(context.Background())
	} else if fresh {
		x.ctx, x.stop = context.WithDeadline(context.Background(), x.deadline)
	}
	ctx, ended := x.ctx, x.ended
	if fresh && ended {
		x.stop()
	}
	x.mu.Unlock()
	if fresh && !ended {
		x.server.attend()
	}
	return ctx
}

// OnCancel calls f, which must not block, when the job is cancelled, or at once if it has been.
func (x *Incoming) OnCancel(f func()) {
	x.mu.Lock()
	ended := x.ended
	x.onCancel = f
	x.mu.Unlock()
	if ended {
		f()
	}
}

func (x *Incoming) cancel() {
	onCancel := x.end()
	if onCancel != nil {
		onCancel()
	}
	x.grant(0)
}

func (x *Incoming) cancelled() bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.ended
}

func (x *Incoming) end() (onCancel func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.stop != nil {
		x.stop()
	}
	onCancel, x.onCancel, x.ended = x.onCancel, nil, true
	return onCancel
}

// Throttled reports whether it has returned false within the last interval.
func (x *Incoming) Throttled(interval time.Duration) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if time.Since(x.reported) < interval {
		return true
	}
	x.reported = time.Now()
	return false
}

// Retire makes the coming reply the worker's last word: it starts no more jobs.
func (x *Incoming) Retire() { x.retire = true }

// Reply answers the job and frees its slot. It is called exactly once.
func (x *Incoming) Reply(outcome wproto.Outcome) {
	x.end()
	x.mu.Lock()
	x.answered = true
	x.mu.Unlock()
	if x.granted != nil {
		x.grant(0)
	}
	x.server.answer(x, outcome)
}
