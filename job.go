package wproto

import (
	"context"
	"strconv"
	"sync"
	"time"
)

// Job is a submitted request. Its methods are safe for concurrent use, and it needs no closing.
type Job struct {
	id      uint64
	control Controller
	done    chan struct{}

	mu      sync.Mutex // guards the rest
	status  Status
	pid     int
	times   Times
	outcome Outcome // fixed once done is closed
	onDone  func()
}

// Times says when a job reached each stage. A stage that it has not reached has the zero time.
type Times struct {
	Submitted, Started, Finished time.Time
}

// ID returns the job's id, which is unique within its runner.
func (j *Job) ID() string { return strconv.FormatUint(j.id, 10) }

// Status returns where the job stands now.
func (j *Job) Status() Status {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.status
}

// PID returns the id of the process that runs or ran the job, or 0 if it has not started.
func (j *Job) PID() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.pid
}

// Times returns when the job was submitted, started and finished.
func (j *Job) Times() Times {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.times
}

// Done returns a channel that is closed once the job has its outcome.
func (j *Job) Done() <-chan struct{} { return j.done }

// Outcome returns the job's outcome and true, or false if it has none yet.
func (j *Job) Outcome() (Outcome, bool) {
	select {
	case <-j.done:
		return j.outcome, true
	default:
		return Outcome{}, false
	}
}

// Wait returns the job's outcome, any number of times. The error is ctx's, if ctx ends first; that does not stop the
// job.
func (j *Job) Wait(ctx context.Context) (Outcome, error) {
	if outcome, ok := j.Outcome(); ok {
		return outcome, nil
	}
	j.control.Assist()
	if ended := ctx.Done(); ended == nil {
		<-j.done
	} else {
		select {
		case <-j.done:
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
