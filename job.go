package wproto

import (
	"context"
	"iter"
	"syscall"
	"time"

	"github.com/wproto/wproto/internal/job"
)

// Job is a submitted request. Its methods are safe for concurrent use, and it needs no closing.
type Job job.State[Outcome]

// jobState is a Job as its runner sees it.
type jobState = job.State[Outcome]

func (j *Job) state() *jobState { return (*jobState)(j) }

// Times says when a job reached each stage. A stage that it has not reached has the zero time.
type Times struct {
	Submitted, Started, Finished time.Time
}

// ID returns the job's id, which is unique within its runner.
func (j *Job) ID() string { return j.state().ID() }

// Status returns where the job stands now.
func (j *Job) Status() Status {
	stage := j.state().Stage()
	switch {
	case !stage.Finished.IsZero():
		return j.outcome().Status()
	case stage.Started.IsZero():
		return Pending
	case stage.Paused:
		return Paused
	}
	return Running
}

// PID returns the id of the process that runs or ran the job, or 0 if it has not started.
func (j *Job) PID() int { return j.state().Stage().PID }

// Times returns when the job was submitted, started and finished.
func (j *Job) Times() Times {
	stage := j.state().Stage()
	return Times{stage.Submitted, stage.Started, stage.Finished}
}

// Stopped returns a channel that is closed once the job is certainly no longer running. Call it after the job has its
// outcome, which for a timeout comes first: before then, it returns what Done does.
func (j *Job) Stopped() <-chan struct{} { return j.state().Stopped() }

// Done returns a channel that is closed once the job has its outcome.
func (j *Job) Done() <-chan struct{} { return j.state().Done() }

// OnDone calls f on a goroutine of its own once the job has its outcome. Until then it costs no goroutine.
func (j *Job) OnDone(f func()) { j.state().WhenDone(func() { go f() }) }

// Outcome returns the job's outcome and true, or false if it has none yet.
func (j *Job) Outcome() (Outcome, bool) {
	if !j.state().Finished() {
		return Outcome{}, false
	}
	return j.outcome(), true
}

// outcome is for a job that has finished.
func (j *Job) outcome() Outcome {
	outcome, fault := j.state().Outcome()
	if fault != nil && outcome.Status() != TimedOut {
		return Outcome{Error: &Error{Code: fault.Code, Message: fault.Message}}
	}
	return outcome
}

// Wait returns the job's outcome, any number of times. The error is ctx's, if ctx ends first; that does not stop the
// job.
func (j *Job) Wait(ctx context.Context) (Outcome, error) {
	if !j.state().Wait(ctx) {
		return Outcome{}, ctx.Err()
	}
	return j.outcome(), nil
}

// Updates yields the job's updates in order, until it has its outcome or ctx ends. A job has one reader, and whatever
// comes after that has left its loop is discarded.
//
// Items and output wait for the reader, and slow only their own job. Of progress the latest wins. Log records that are
// 1 MiB ahead of it are dropped, and a later record counts them.
func (j *Job) Updates(ctx context.Context) iter.Seq[Update] { return j.state().Updates(ctx) }

// Output returns what a job with [OutputCaptured] has printed so far, and nothing for any other job. It does not wait.
// After a timeout it can grow until [Job.Stopped]. The caller must not change the bytes.
func (j *Job) Output() (stdout, stderr []byte) { return j.state().Captured() }

// Cancel stops the job and returns at once. A pending job is dropped. A running one is asked to stop, and its process
// gets SIGTERM and then SIGKILL if it does not. A job that finishes first keeps its own outcome.
func (j *Job) Cancel() { j.state().Control().Cancel() }

// Signal sends sig to the process group of a running job. It fails with [ErrNotRunning], [ErrShared], or why the
// signal could have no effect. After any signal but SIGSTOP and SIGCONT, the worker is replaced once the job has ended.
func (j *Job) Signal(sig syscall.Signal) error { return j.state().Control().Signal(sig) }

// Pause stops the job's process until Resume. Its time limit runs on. It fails as Signal does.
func (j *Job) Pause() error { return j.Signal(syscall.SIGSTOP) }

// Resume continues a paused job. It fails as Signal does.
func (j *Job) Resume() error { return j.Signal(syscall.SIGCONT) }

// standIn is a job that stands for the one that it follows.
type standIn struct{ jobState }

func (s *standIn) job() *Job                       { return (*Job)(&s.jobState) }
func (s *standIn) Cancel()                         { s.Followed().Control().Cancel() }
func (s *standIn) Signal(sig syscall.Signal) error { return s.Followed().Control().Signal(sig) }
func (s *standIn) Assist()                         { s.Followed().Control().Assist() }

// finishAs ends the job with the process and the start of the last one that it followed.
func (s *standIn) finishAs(last *Job, outcome Outcome) {
	if pid := last.PID(); pid != 0 {
		s.Start(pid, last.Times().Started)
	}
	s.Linger(last.Stopped())
	s.Finish(outcome, time.Now())
}
