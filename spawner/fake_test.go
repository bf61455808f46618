package spawner

import (
	"context"
	"errors"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/runner"
	"github.com/wproto/wproto/internal/sched"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// rig is a pool of fake workers in a synctest bubble.
type rig struct {
	*Pool
	t     *testing.T
	log   *testkit.Log
	slots int
	epoch time.Time

	mu         sync.Mutex // guards the rest, and every fake
	workers    []*fake
	launches   []time.Duration // since epoch
	failing    bool
	startTakes time.Duration
}

// simulate runs test on a pool whose workers have that many slots.
func simulate(t *testing.T, cfg Config, slots int, test func(t *testing.T, r *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, log: testkit.NewLog(hclog.Warn), slots: slots, epoch: time.Now()}
		cfg.Logger, cfg.Workers = r.log, max(cfg.Workers, 1)
		cfg = cfg.withDefaults()
		r.Pool = newPool(cfg)
		defer func() { require.NoError(t, r.Close()) }()
		require.NoError(t, r.startAll(t.Context(), r.newGeneration(r.launch), cfg.StartWorkers))
		test(t, r)
	})
}

func (r *rig) launch(_ context.Context, w *worker) (link, error) {
	r.mu.Lock()
	delay := r.startTakes
	r.mu.Unlock()
	time.Sleep(max(delay, time.Nanosecond)) // no two rounds of starts share an instant
	r.mu.Lock()
	defer r.mu.Unlock()
	r.launches = append(r.launches, time.Since(r.epoch))
	if r.failing {
		return nil, errors.New("no database")
	}
	f := &fake{rig: r, worker: w, replies: make(chan wire.Answer), dead: make(chan struct{})}
	f.die = sync.OnceFunc(func() { close(f.dead) })
	f.about = sched.Traits{PID: -1 - len(r.workers), Slots: r.slots, Room: 1 << 15, FirstID: 1, Alone: true}
	r.workers = append(r.workers, f)
	return f, nil
}

// settled runs f under the lock, once everything that is due has happened.
func (r *rig) settled(f func()) {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// start submits a job, and returns it with the worker that it went to, if any.
func (r *rig) start(ctx context.Context, opts ...wproto.Option) (job *wproto.Job, f *fake) {
	job, err := wproto.Submit(ctx, r, "work", nil, opts...)
	require.NoError(r.t, err)
	return job, r.workerOf(job)
}

func (r *rig) workerOf(job *wproto.Job) (f *fake) {
	r.settled(func() {
		if pid := job.PID(); pid != 0 {
			f = r.workers[-1-pid]
		}
	})
	return f
}

// told is something that a worker was told, and when.
type told struct {
	what string
	at   time.Duration // since the rig's epoch, to the microsecond
}

// fake is a worker with tickets that answers only when the test says so, and yields only to SIGKILL. Its pid is
// negative, so that it is no real process's.
type fake struct {
	rig     *rig
	worker  *worker
	about   sched.Traits
	replies chan wire.Answer
	dead    chan struct{}
	die     func()

	lastID  uint64
	running []uint64 // whose tickets it has taken
	tickets []uint64
	steps   []told

	hasWritten bool // something that the host has not read
	stuck      bool // it takes no ticket
}

func (f *fake) describe() (sched.Traits, *abilities) {
	return f.about, &abilities{slots: f.about.Slots, limits: f.rig.cfg.Limits, output: true}
}

func (*fake) flush()                        {}
func (*fake) poll(func() bool)              {}
func (*fake) memory() int64                 { return 0 }
func (*fake) written() bool                 { return true }
func (*fake) release()                      {}
func (*fake) issueTickets(uint64, int) bool { return true }
func (*fake) stalled(uint64) bool           { return true } // it is asked only when a test says so
func (f *fake) cancel(uint64)               { f.note("cancel") }
func (f *fake) closeInput()                 { f.note("close") }

func (f *fake) read() *wproto.Error {
	for {
		select {
		case reply := <-f.replies:
			f.worker.replied([]wire.Answer{reply})
		case <-f.dead:
			return &wproto.Error{Code: protocol.CodeCrashed, Message: "worker died"}
		}
	}
}

func (f *fake) send(id uint64, _ *wproto.Request, _ *runner.Driver) {
	f.rig.mu.Lock()
	defer f.rig.mu.Unlock()
	f.lastID, f.tickets = id, append(f.tickets, id)
	f.take()
}

func (f *fake) take() {
	if f.stuck {
		return
	}
	n := min(f.about.Slots-len(f.running), len(f.tickets))
	f.running, f.tickets = append(f.running, f.tickets[:n]...), f.tickets[n:]
}

func (f *fake) takeBack() (first uint64) {
	f.rig.mu.Lock()
	defer f.rig.mu.Unlock()
	if len(f.tickets) > 0 {
		first, f.tickets = f.tickets[0], nil
	}
	return first
}

func (f *fake) unread() bool {
	f.rig.mu.Lock()
	defer f.rig.mu.Unlock()
	return f.hasWritten
}

func (f *fake) signal(sig syscall.Signal) error {
	switch sig {
	case syscall.SIGTERM:
		f.note("SIGTERM")
	case syscall.SIGKILL:
		f.note("SIGKILL")
		f.die()
	default:
	}
	return nil
}

func (f *fake) note(what string) {
	f.rig.mu.Lock()
	defer f.rig.mu.Unlock()
	f.steps = append(f.steps, told{what, time.Since(f.rig.epoch).Truncate(time.Microsecond)})
}

// told returns the steps so far.
func (f *fake) told() (steps []told) {
	f.rig.settled(func() { steps = slices.Clone(f.steps) })
	return steps
}

// end ends the i-th running job and takes the next ticket. The reply is written when the returned function is called.
func (f *fake) end(i int) (reply func()) {
	var id uint64
	f.rig.settled(func() {
		id = f.running[i]
		f.running = slices.Delete(f.running, i, i+1)
		f.take()
	})
	return func() {
		f.replies <- wire.Answer{ID: id}
		synctest.Wait()
	}
}
