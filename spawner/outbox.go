package spawner

import (
	"sync"
	"syscall"
)

// outbox holds the scheduler's actions for one worker, which are carried out in order and without the pool's lock. The
// goroutine that finds it empty empties it, for those who post meanwhile too, so their jobs share its write.
type outbox struct {
	mu    sync.Mutex // is taken after the pool's
	steps []step
	spare []step
	busy  bool // some goroutine has the chore of emptying it
}

type stepKind uint8

const (
	sendStep stepKind = iota
	takeBackStep
	cancelStep
	signalStep
	closeStep
	releaseStep
)

type step struct {
	kind   stepKind
	id     uint64
	task   *task // is not released before its step is done, since only a reply or a later step can end the job
	signal syscall.Signal
	answer chan error // gets the signal's result; may be nil
}

// postLocked adds a step. It is called with the pool's lock held.
func (w *worker) postLocked(s step) {
	o := &w.outbox
	o.mu.Lock()
	o.steps = append(o.steps, s)
	wasBusy := o.busy
	o.busy = true
	o.mu.Unlock()
	if !wasBusy {
		c := w.pool.choresLocked()
		c.workers = append(c.workers, w)
	}
}

// next returns the steps that have been posted, in exchange for those that are done. If there are none, the chore is over.
func (o *outbox) next(done []step) []step {
	o.mu.Lock()
	defer o.mu.Unlock()
	if done != nil {
		o.spare = emptied(done)
	}
	if len(o.steps) == 0 {
		o.busy = false
		return nil
	}
	steps := o.steps
	o.steps, o.spare = o.spare, nil
	return steps
}

func (w *worker) emptyOutbox() {
	for steps := w.outbox.next(nil); steps != nil; steps = w.outbox.next(steps) {
		for rest := steps; len(rest) > 0; {
			n := w.carryOut(rest)
			rest = rest[n:]
		}
		if w.link != nil {
			w.link.flush()
		}
	}
}

// carryOut does the first step, or the run of sends that it begins, and returns how many it did.
func (w *worker) carryOut(steps []step) int {
	switch s := &steps[0]; s.kind {
	case sendStep:
		return w.send(steps)
	case takeBackStep:
		first := w.link.takeBack()
		w.pool.lock()
		w.pool.sched.TookBack(w.Worker, first)
		w.pool.unlock()
	case cancelStep:
		w.link.cancel(s.id)
	case signalStep:
		err := w.process.signal(s.signal) // the process may have ended, which only a caller cares about
		if s.answer != nil {
			s.answer <- err
		}
	case closeStep:
		w.link.closeInput()
	case releaseStep:
		w.link.release()
		w.pool.links.Done()
	}
	return 1
}

func (w *worker) send(steps []step) int {
	n := 1
	for n < len(steps) && steps[n].kind == sendStep {
		n++
	}
	issued := w.link.issueTickets(steps[0].id, n)
	if !issued { // the pipe is full, of tickets for jobs that the worker refused
		w.pool.lock()
		w.pool.sched.Recall(w.Worker)
		w.pool.unlock()
	}
	for _, s := range steps[:n] {
		w.link.send(s.id, s.task.outgoing(), &s.task.Driver)
	}
	return n
}
