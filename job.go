package wproto

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// Job is a submitted request. Its methods are safe for concurrent use, and it needs no closing.
type Job struct {
	id      uint64
	name    string // in place of id
	control Controller
	ended   atomic.Bool    // set after outcome
	waiters sync.WaitGroup // for those who can do without a channel
	file    *outputFile
	follows atomic.Pointer[Job] // the try that a retried job stands for

	mu        sync.Mutex    // guards the rest
	done      chan struct{} // made on first need
	status    Status
	pid       int
	times     Times
	outcome   Outcome // fixed once ended is set
	feed      *feed
	each      func(Update) // a subscriber whose goroutine has not started
	afterEach func()
	onDone    func()
	stopped   <-chan struct{} // if it outlives its outcome
}

// Times says when a job reached each stage. A stage that it has not reached has the zero time.
type Times struct {
	Submitted, Started, Finished time.Time
}

// ID returns the job's id, which is unique within its runner.
func (j *Job) ID() string {
	if j.name != "" {
		return j.name
	}
	return strconv.FormatUint(j.id, 10)
}

// Status returns where the job stands now.
func (j *Job) Status() Status {
	status, _, _ := j.state()
	return status
}

// PID returns the id of the process that runs or ran the job, or 0 if it has not started.
func (j *Job) PID() int {
	_, pid, _ := j.state()
	return pid
}

// Times returns when the job was submitted, started and finished.
func (j *Job) Times() Times {
	_, _, times := j.state()
	return times
}

func (j *Job) state() (Status, int, Times) {
	j.mu.Lock()
	status, pid, times := j.status, j.pid, j.times
	j.mu.Unlock()
	if try := j.follows.Load(); try != nil && times.Finished.IsZero() {
		if tryStatus, tryPID, tryTimes := try.state(); tryTimes.Finished.IsZero() {
			status, pid, times.Started = tryStatus, tryPID, tryTimes.Started
		}
	}
	return status, pid, times
}

// Stopped returns a channel that is closed once the job is certainly no longer running. Call it after the job has its
// outcome, which for a timeout comes first: before then, it returns what Done does.
func (j *Job) Stopped() <-chan struct{} {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.stopped != nil {
		return j.stopped
	}
	return j.doneLocked()
}

// Done returns a channel that is closed once the job has its outcome.
func (j *Job) Done() <-chan struct{} {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.doneLocked()
}

func (j *Job) doneLocked() chan struct{} {
	if j.done == nil {
		if j.done = make(chan struct{}); j.ended.Load() {
			close(j.done)
		}
	}
	return j.done
}

// Outcome returns the job's outcome and true, or false if it has none yet.
func (j *Job) Outcome() (Outcome, bool) {
	if !j.ended.Load() {
		return Outcome{}, false
	}
	return j.outcome, true
}

// Wait returns the job's outcome, any number of times. The error is ctx's, if ctx ends first; that does not stop the
// job.
func (j *Job) Wait(ctx context.Context) (Outcome, error) {
	if outcome, ok := j.Outcome(); ok {
		return outcome, nil
	}
	j.control.Assist()
	if ended := ctx.Done(); ended == nil {
		j.waiters.Wait()
	} else {
		select {
		case <-j.Done():
		case <-ended:
			if _, ok := j.Outcome(); !ok {
				return Outcome{}, ctx.Err()
			}
		}
	}
	return j.outcome, nil
}

// Cancel stops the job and returns at once. A pending job is dropped. A running one is asked to stop, and its process
// gets SIGTERM and then SIGKILL if it does not. A job that finishes first keeps its own outcome.
func (j *Job) Cancel() { j.control.Cancel() }

// Signal sends sig to the process group of a running job. It fails with [ErrNotRunning], [ErrShared], or why the
// signal could have no effect. After any signal but SIGSTOP and SIGCONT, the worker is replaced once the job has ended.
func (j *Job) Signal(sig syscall.Signal) error { return j.control.Signal(sig) }

// Pause stops the job's process until Resume. Its time limit runs on. It fails as Signal does.
func (j *Job) Pause() error { return j.Signal(syscall.SIGSTOP) }

// Resume continues a paused job. It fails as Signal does.
func (j *Job) Resume() error { return j.Signal(syscall.SIGCONT) }
