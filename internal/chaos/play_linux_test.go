package chaos

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner"
)

// play plays a stretch of the deck, and waits for its jobs.
func (tr *trial) play(from, to int) {
	ctx, cancel := context.WithCancel(tr.t.Context())
	defer cancel()
	defer time.AfterFunc(testkit.Patience, cancel).Stop()
	submitted := make([]*wproto.Job, to-from)
	for i := range submitted {
		if c := &tr.deck[from+i]; c.isJob() {
			submitted[i] = tr.submit(ctx, from+i, c)
		} else if err := tr.disturb(ctx, c); err != nil {
			tr.fault("%s: %v", c.kind, err)
		}
	}
	for i, job := range submitted {
		if job != nil {
			tr.collect(ctx, from+i, job)
		}
	}
}

func (tr *trial) submit(patience context.Context, id int, c *card) *wproto.Job {
	ctx, method, params := context.Background(), "run", []any{id, c.kind, c.ms}
	var opts []wproto.Option
	var stop func()
	var forked chan struct{}
	switch {
	case c.kind == unknownMethod:
		method = "absent"
	case c.kind == badParams:
		params[2] = "soon"
	case c.kind == noWait:
		opts = append(opts, wproto.NoWait())
	case c.kind == queueLimit:
		opts = append(opts, wproto.WithQueueTimeout(c.delay))
	case c.hasRunLimit():
		opts = append(opts, wproto.WithTimeout(c.delay))
	case tr.awaitsFork(c):
		forked = make(chan struct{})
		opts = append(opts, wproto.OnStart(func(pid int) { c.told = pid; close(forked) }))
	case c.kind == endContext:
		ctx, stop = context.WithCancel(ctx)
		defer stop()
	}
	job, err := wproto.Submit(ctx, tr.pool, method, params, opts...)
	if err != nil {
		if !errors.As(err, &c.err) {
			tr.fault("job %d: Submit: %v", id, err)
		}
		c.outcomes++
		return nil
	}
	c.accepted = true
	job.OnDone(func() { atomic.AddInt32(&c.outcomes, 1) })
	if stop == nil {
		stop = job.Cancel
	}
	if forked != nil {
		select {
		case <-forked:
		case <-job.Done():
		case <-patience.Done():
		}
	}
	if c.cancelled = tr.interfere(patience, c, job); c.cancelled {
		stop()
	}
	return job
}

// awaitsFork reports whether c's caller waits to hear of its fork. Until then a signal reaches only the parent, which
// outlives it.
func (tr *trial) awaitsFork(c *card) bool { return tr.forks && c.kind == signal }

// interfere does to a job what its card says, and reports whether it is then to be cancelled.
func (tr *trial) interfere(ctx context.Context, c *card, job *wproto.Job) (cancel bool) {
	awaitTurn := func() {
		for job.Status() == wproto.Pending && ctx.Err() == nil {
			time.Sleep(200 * time.Microsecond)
		}
		time.Sleep(c.delay)
	}
	switch c.kind {
	case cancelEarly:
		return true
	case cancelRunning, endContext, hang:
		if !c.hasRunLimit() {
			awaitTurn()
			return true
		}
	case pause:
		if awaitTurn(); tr.took("paused", job.Pause()) {
			if time.Sleep(c.delay); c.pick%3 == 0 {
				return true
			}
			tr.took("resumed", job.Resume())
		}
		return c.ms == testkit.Forever
	case signal:
		awaitTurn()
		c.signalled = tr.took("signalled", job.Signal(syscall.SIGHUP)) // it ends a worker, so a stray one shows
		return !c.signalled && c.ms == testkit.Forever
	}
	return false
}

// took counts the result of Pause, Resume or Signal, and reports whether it had effect.
func (tr *trial) took(what string, err error) bool {
	switch {
	case err == nil:
		tr.seen.add(what, 1)
	case errors.Is(err, wproto.ErrShared) && tr.shared:
		tr.seen.add("refused as shared", 1)
	case !errors.Is(err, wproto.ErrNotRunning):
		tr.fault("not %s: %v", what, err)
	}
	return err == nil
}

func (tr *trial) collect(ctx context.Context, id int, job *wproto.Job) {
	c := &tr.deck[id]
	outcome, err := job.Wait(ctx)
	if err != nil {
		tr.fault("job %d (%s, %d ms) has no outcome: it is %s, in process %d", id, c.kind, c.ms, job.Status(), job.PID())
		return
	}
	if c.err = outcome.Error; c.err != nil {
		// The audit needs little of it, and the rest would count against the pool's heap.
		c.err = &wproto.Error{
			Code: c.err.Code, Message: c.err.Message, NotStarted: c.err.NotStarted,
			PID: c.err.PID, Signal: c.err.Signal, ExitCode: c.err.ExitCode,
		}
		select {
		case <-job.Stopped():
		case <-ctx.Done():
			if tr.faults.Load() == 0 { // or another job has used up the time
				tr.fault("job %d (%s) never stopped after: %v", id, c.kind, c.err)
			}
		}
		return
	}
	var result [3]int
	err = outcome.Result.Decode(&result)
	c.at = start{result[1], result[2]}
	pid, want := job.PID(), c.at.worker
	if tr.awaitsFork(c) {
		pid, want = c.told, c.at.process
	}
	if err != nil || result[0] != id || pid != want {
		tr.fault("job %d of process %d got the result %v (%v)", id, pid, result, err)
	}
}

func (tr *trial) disturb(ctx context.Context, c *card) error {
	switch c.kind {
	case resize:
		tr.seen.add("resized", 1)
		return tr.pool.Resize(2 + c.pick%5)
	case reload:
		tr.reloading.Lock()
		defer tr.reloading.Unlock()
		tr.seen.add("reloaded", 1)
		return tr.pool.Reload(ctx, spawner.Config{Env: []string{fmt.Sprint("CHAOS=", c.pick)}})
	}
	for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		if workers := tr.pool.Stats().Workers; len(workers) > 0 && tr.hit(c, workers[c.pick%len(workers)].PID) {
			return nil
		}
	}
	return errors.New("the pool has no live worker")
}

// hit kills a worker, or stops it for a while. It reports false if the worker has gone already.
func (tr *trial) hit(c *card, pid int) bool {
	process, ok := openDescendant(pid)
	if !ok {
		return false
	}
	defer process.close()
	if c.kind == killWorker {
		tr.killed.Store(pid, true)
		if ok = process.signal(syscall.SIGKILL); ok {
			tr.seen.add("worker killed", 1)
		}
	} else if ok = process.signal(syscall.SIGSTOP); ok {
		time.Sleep(10 * c.delay)
		process.signal(syscall.SIGCONT)
		tr.seen.add("worker stopped", 1)
	}
	return ok
}
