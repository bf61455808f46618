package spawner

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/runner"
	"github.com/wproto/wproto/internal/sched"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// worker joins the scheduler's record of a worker, or of a command, to its process: it turns what the process does into
// events, and carries out the actions for it.
type worker struct {
	*sched.Worker // guarded by the pool's lock, like timer and started
	timer         *time.Timer
	started       chan<- error // gets the result of its start, in place of the log; may be nil

	pool   *Pool
	outbox outbox

	// These are set once, with the pool's lock held, as it becomes ready.
	process process
	link    link // nil for a command
	*abilities
}

// process is what a worker and a command have in common.
type process interface {
	signal(sig syscall.Signal) error
	// memory returns the resident bytes of its largest process.
	memory() int64
	// unread reports whether news of its jobs has come that the scheduler has yet to be given.
	unread() bool
}

// link is a process that speaks the protocol. Of its methods, only stalled, written and describe are called with
// the pool's lock held.
type link interface {
	process
	describe() (sched.Traits, *abilities)

	// read reports replies until the process has died, and returns the outcome of any job that it was running.
	read() *wproto.Error
	// poll reads in read's place, until done or for a bounded time.
	poll(done func() bool)
	// stalled reports whether a job waits for its reader.
	stalled(id uint64) bool
	// written reports whether all that was sent has been written.
	written() bool

	// One goroutine at a time calls the rest.

	// issueTickets reports whether all n, from the first on, were written. If not, none is until takeBack.
	issueTickets(first uint64, n int) bool
	// takeBack returns the id from which on no job will start, or 0 if all may have.
	takeBack() uint64
	send(id uint64, req *wproto.Request, job *runner.Driver)
	cancel(id uint64)
	closeInput()
	// flush starts writing what the last three have prepared.
	flush()
	// release frees what is left after read.
	release()
}

// launcher starts w's process, and returns once that is ready.
type launcher func(ctx context.Context, w *worker) (link, error)

// abilities are what a worker's handshake has shown, beside what the scheduler needs.
type abilities struct {
	slots     int
	limits    protocol.Limits
	methods   []protocol.Method
	blobs     bool
	output    bool // a job can have output of its own
	announces bool // it tells of each job's start
	forks     bool // and has a process for each
	local     bool // it has shown that it is on this machine
}

func (p *Pool) newWorker(sw *sched.Worker) *worker {
	w := &worker{Worker: sw, pool: p, abilities: &abilities{}}
	sw.Owner = w
	return w
}

// live is one worker's goroutine.
func (w *worker) live(launch launcher) {
	p := w.pool
	l, err := launch(p.launches, w)
	p.lock()
	if err == nil {
		w.readyLocked(l)
	} else {
		w.failedLocked(err)
	}
	if w.started != nil {
		p.afterUnlock(func() { w.started <- err })
	}
	p.unlock()
	if err != nil {
		return
	}

	exit := l.read()
	p.lock()
	p.sched.Exited(w.Worker, exit)
	p.unlock()
}

func (w *worker) readyLocked(l link) {
	p := w.pool
	traits, able := l.describe()
	w.process, w.link, w.abilities = l, l, able
	p.links.Add(1)
	p.counters.started++
	p.notes.log(hclog.Debug, "worker started", "pid", traits.PID)
	p.emitLocked(Event{Kind: WorkerStarted, PID: traits.PID})
	p.sched.Ready(w.Worker, traits)
	if w.Generation() == p.sched.Generation() {
		p.newest.Store(able)
	}
}

func (w *worker) failedLocked(err error) {
	p := w.pool
	if p.launches.Err() == nil {
		if w.started == nil {
			p.notes.log(hclog.Error, "worker did not start", "error", err.Error())
		}
		p.counters.startFailures++
		p.emitLocked(Event{Kind: WorkerFailedToStart, Err: err})
	}
	start, _ := errors.AsType[*startError](err)
	p.sched.FailedToStart(w.Worker, wire.AsError(err, protocol.CodeNoWorker), start != nil && start.timedOut)
}

// replied takes the answers that one read has brought.
func (w *worker) replied(answers []wire.Answer) {
	failures := false
	for i := range answers {
		if a := &answers[i]; a.Outcome.Error != nil {
			a.Outcome.Error = w.annotate(a.Outcome.Error, a.Method)
			failures = true
		}
	}
	p := w.pool
	p.lock()
	defer p.unlock()
	if failures {
		w.logLateFailuresLocked(answers)
	}
	p.sched.Replied(w.Worker, answers)
}

// annotate adds to a job's error what only the host knows.
func (w *worker) annotate(e *wproto.Error, method string) *wproto.Error {
	if e.Code == protocol.CodeCrashed && e.PID == 0 {
		e.PID = w.PID
	}
	if e.Code == protocol.CodeMethodNotFound {
		return suggest(e, method, w.methods)
	}
	return e
}

// logLateFailuresLocked tells where the jobs that had timed out were, since their callers no longer listen.
func (w *worker) logLateFailuresLocked(answers []wire.Answer) {
	for _, a := range answers {
		e, j := a.Outcome.Error, w.Job(a.ID)
		if e == nil || e.Trace == "" || j == nil || taskOf(j).stopped == nil {
			continue
		}
		stack := e.Trace
		if e.File != "" {
			stack = fmt.Sprintf("%s:%d\n%s", e.File, e.Line, e.Trace)
		}
		w.pool.notes.log(hclog.Warn, "timed-out job stopped", append(taskOf(j).logFields(w.PID), "stack", stack)...)
	}
}

// stallChanged is called when a job may have run out of credit, or got more.
func (w *worker) stallChanged(id uint64) {
	w.pool.lock()
	defer w.pool.unlock()
	w.pool.sched.Stalled(w.Worker, id, w.link.stalled(id)) // asked under the lock, so that the last report is the true one
}

// tick is the timer's function. A command that is still starting has no process.
func (w *worker) tick() {
	w.pool.mu.Lock()
	process := w.process
	w.pool.mu.Unlock()
	unread := process != nil && process.unread()

	w.pool.lock()
	defer w.pool.unlock()
	w.pool.sched.Tick(w.Worker, unread)
}
