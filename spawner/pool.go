// Package spawner runs jobs on a pool of worker processes.
//
//	pool, err := spawner.NewPool(ctx, spawner.Config{Command: []string{"php", "worker.php"}})
//	if err != nil { ... }
//	defer pool.Close()
//	sum, err := wproto.Call[int](ctx, pool, "add", map[string]int{"a": 2, "b": 3})
package spawner

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/sched"
	"github.com/wproto/wproto/protocol"
)

// Pool is a [wproto.Runner] that keeps worker processes running. Its methods are safe for concurrent use.
type Pool struct {
	cfg    Config
	epoch  time.Time
	notes  *notes
	lastID atomic.Uint64
	newest atomic.Pointer[abilities] // of the last worker to be ready

	launches     context.Context // ends when no more workers are wanted
	stopLaunches context.CancelFunc
	links        sync.WaitGroup // that have yet to be released
	stopped      chan struct{}  // closed once the pool is closed and has no worker left

	reloading   chan struct{} // holds a token during a Reload, which guards the next two
	deployed    Config        // as it was given, with its symbolic links
	generations int

	mu       sync.Mutex // guards the rest; see lock
	now      time.Time  // of the present event
	sched    *sched.Scheduler
	backoff  *time.Timer // has the scheduler decide once workers may start again
	counters counters
	chores   *chores
}

// NewPool starts the workers and waits until all are ready. If one cannot start, the error says how it ended and what
// it printed. ctx bounds only this wait. The caller must Close or Shutdown the pool.
func NewPool(ctx context.Context, cfg Config) (*Pool, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	cfg = cfg.withDefaults()
	cfg.Dir, _ = filepath.Abs(cfg.Dir) // a failure leaves it empty, and newProgram reports it
	if len(cfg.Command) == 0 {
		return newPool(cfg), nil
	}
	prog, err := newProgram(cfg)
	if err != nil {
		return nil, err
	}
	p := newPool(cfg)
	if err := p.startAll(ctx, p.newGeneration(prog.launch), cfg.StartWorkers); err != nil {
		_ = p.Close()
		return nil, err
	}
	return p, nil
}

// newPool returns a pool with no workers.
func newPool(cfg Config) *Pool {
	p := &Pool{cfg: cfg, deployed: cfg, notes: newNotes(cfg), stopped: make(chan struct{}), reloading: make(chan struct{}, 1)}
	p.epoch = time.Now().Add(-1) // to the scheduler, 0 means never
	p.newest.Store(&abilities{})
	p.launches, p.stopLaunches = context.WithCancel(context.Background())
	p.counters.errors = map[wproto.Status]uint64{}
	p.backoff = time.AfterFunc(math.MaxInt64, func() {
		p.lock()
		p.unlock()
	})
	p.sched = sched.New(sched.Config{
		Workers: cfg.Workers, StartWorkers: cfg.StartWorkers, MinWorkers: cfg.MinWorkers,
		Queue: cfg.Queue, MaxWaiting: cfg.MaxWaiting, MaxDepth: cfg.MaxDepth,
		RecycleJobs: cfg.Recycle.Jobs, RecycleAge: cfg.Recycle.Age, IdleTimeout: cfg.IdleTimeout, Grace: cfg.Grace,
		WatchMemory: cfg.MemoryLimit > 0, CPUs: runtime.GOMAXPROCS(0), Rand: rand.New(rand.NewPCG(rand.Uint64(), 0)),
	}, actions{p})
	return p
}

// Methods returns what the workers listed in their handshake. Plain workers list nothing. The caller must not change it.
func (p *Pool) Methods() []protocol.Method { return p.newest.Load().methods }

// Slots returns how many jobs the workers can run at once, or 0 and the reason why jobs are rejected now.
func (p *Pool) Slots() (int, error) {
	p.lock()
	defer p.unlock()
	if refusal := p.sched.Refusal(); refusal != nil {
		return 0, refusal
	}
	return p.sched.Size() * p.newest.Load().slots, nil
}

// Resize changes how many workers run jobs at once. It does not wait: workers start, or finish their jobs and stop, in
// the background.
func (p *Pool) Resize(workers int) error {
	if workers < 1 {
		return fmt.Errorf("a pool needs at least 1 worker, not %d", workers)
	}
	p.lock()
	defer p.unlock()
	if p.sched.IsClosing() {
		return sched.ClosedError()
	}
	p.sched.Resize(workers)
	return nil
}

// Drain refuses new jobs, rejects those that have not started with [wproto.ErrClosed], and returns at once. Running jobs
// go on, and can still start nested ones. Pools in Config.Pools keep the jobs that they have.
// The caller must still Close or Shutdown the pool.
func (p *Pool) Drain() {
	p.lock()
	defer p.unlock()
	p.sched.Drain()
}

// Shutdown refuses new jobs, lets every accepted job finish, and stops the workers. If ctx ends first, it goes on as
// Close does and returns ctx's error.
func (p *Pool) Shutdown(ctx context.Context) error {
	p.lock()
	p.sched.Shutdown()
	p.unlock()
	select {
	case <-p.stopped:
		return p.Close()
	case <-ctx.Done():
		_ = p.Close()
		return ctx.Err()
	}
}

// Closed returns a channel that is closed once Close or Shutdown has stopped every worker.
func (p *Pool) Closed() <-chan struct{} { return p.stopped }

// Close rejects the jobs that have not started, cancels those that have, and returns once every worker has exited,
// which takes at most three times Config.Grace. It can be called more than once, and always returns nil.
func (p *Pool) Close() error {
	p.lock()
	p.sched.Abort()
	p.unlock()
	<-p.stopped
	p.notes.flush(p.cfg.Grace)
	return nil
}
