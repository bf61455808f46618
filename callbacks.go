package wproto

import (
	"cmp"
	"io"
	"sync/atomic"
	"time"

	"github.com/wproto/wproto/protocol"
)

// callbacks are the user's code for a job's updates. In [Call] and [Stream] they run on the caller's goroutine, and
// otherwise on one of the job's own.
type callbacks struct {
	progress       func(Progress)
	log            func(Record)
	start          func(int)
	stdout, stderr io.Writer
}

func (s *settings) on() *callbacks {
	if s.callbacks == nil {
		s.callbacks = &callbacks{}
	}
	return s.callbacks
}

// OnProgress has f told of the job's progress. If f is slow, it gets the latest. Like every callback it may use the
// runner, and the job is not done until it has returned; one that is cancelled or times out waits 2 s at most.
// In [Call] and [Stream], callbacks run on the caller's goroutine, which a stuck one therefore keeps.
func OnProgress(f func(Progress)) Option { return func(s *settings) { s.on().progress = f } }

// OnStart has f told of the process that runs the job.
func OnStart(f func(pid int)) Option { return func(s *settings) { s.on().start, s.Watch = f, true } }

// OnLog gives the job's log records to f, in place of the pool's logger.
func OnLog(f func(Record)) Option { return func(s *settings) { s.on().log, s.Logs = f, true } }

// WithOutput writes the job's exact stdout and stderr as they come. Either writer can be nil. Their errors are ignored.
func WithOutput(stdout, stderr io.Writer) Option {
	return func(s *settings) { s.on().stdout, s.on().stderr, s.Output = stdout, stderr, OutputLive }
}

// CaptureOutput keeps the job's exact stdout and stderr for [Job.Output]. More than 16 MiB of either fails the job.
func CaptureOutput() Option { return func(s *settings) { s.Output = OutputCaptured } }

// AppendOutput appends the job's exact stdout and stderr to a file.
func AppendOutput(path string) Option { return func(s *settings) { s.OutputFile = path } }

func (c *callbacks) deliver(u Update) {
	switch {
	case c == nil:
	case u.Kind == ProgressUpdate && c.progress != nil:
		c.progress(*u.Progress)
	case u.Kind == StartUpdate && c.start != nil:
		c.start(u.PID)
	case u.Kind == LogUpdate && c.log != nil:
		c.log(*u.Record)
	case u.Kind == StdoutUpdate && c.stdout != nil:
		_, _ = c.stdout.Write(u.Data)
	case u.Kind == StderrUpdate && c.stderr != nil:
		_, _ = c.stderr.Write(u.Data)
	}
}

// callbackGrace is how long a job that was stopped waits for one callback.
const callbackGrace = 2 * time.Second

// attend returns a job that stands for job, and is done once the callbacks have had all its updates.
func (c *callbacks) attend(job *Job) *Job {
	if c == nil || job == nil {
		return job
	}
	a := &attended{inner: job}
	a.InitAs(job.state(), a)
	deliver := func(u Update) {
		if !a.Finished() {
			c.deliver(u)
			a.delivered.Add(1)
		}
	}
	job.state().Subscribe(deliver, func() { a.finishAs(job, job.outcome()) })
	job.state().WhenDone(func() {
		if status := job.Status(); status == Cancelled || status == TimedOut {
			a.limitCallbacks()
		}
	})
	return a.job()
}

// attended is a job with callbacks.
type attended struct {
	standIn
	inner     *Job
	delivered atomic.Uint64
}

func (a *attended) Cancel() {
	a.inner.Cancel()
	a.inner.state().WhenDone(a.limitCallbacks)
}

// limitCallbacks ends the job as soon as a callback has been stuck for callbackGrace.
func (a *attended) limitCallbacks() {
	before := a.delivered.Load()
	timer := time.AfterFunc(callbackGrace, func() {
		if a.delivered.Load() != before {
			a.limitCallbacks()
			return
		}
		cut := &Error{Code: protocol.CodeCancelled, Message: "job cancelled before its callbacks had returned"}
		a.finishAs(a.inner, Outcome{Error: cmp.Or(a.inner.outcome().Error, cut)})
	})
	a.WhenDone(func() { timer.Stop() })
}
