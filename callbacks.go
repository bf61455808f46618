package wproto

import (
	"cmp"
	"io"
	"sync/atomic"
	"syscall"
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
	d := &attended{}
	d.Init(job.id, job.Times().Submitted, d)
	d.SetID(job.name)
	d.job.follows.Store(job)
	deliver := func(u Update) {
		if !d.job.ended.Load() {
			c.deliver(u)
			d.delivered.Add(1)
		}
	}
	job.Subscribe(deliver, func() { d.finishAs(job, job.outcome) })
	job.whenDone(func() {
		if status := job.outcome.Status(); status == Cancelled || status == TimedOut {
			d.hurry()
		}
	})
	return d.Job()
}

// attended is a job with callbacks.
type attended struct {
	standIn
	delivered atomic.Uint64
}

func (d *attended) Cancel() {
	d.standIn.Cancel()
	d.job.follows.Load().whenDone(d.hurry)
}

// hurry ends the job as soon as a callback has been stuck for callbackGrace.
func (d *attended) hurry() {
	job, before := d.job.follows.Load(), d.delivered.Load()
	timer := time.AfterFunc(callbackGrace, func() {
		if d.delivered.Load() != before {
			d.hurry()
			return
		}
		cut := &Error{Code: protocol.CodeCancelled, Message: "job cancelled before its callbacks had returned"}
		d.finishAs(job, Outcome{Error: cmp.Or(job.outcome.Error, cut)})
	})
	d.job.whenDone(func() { timer.Stop() })
}

// standIn is a job that stands for the one that it follows.
type standIn struct{ Driver }

func (d *standIn) Cancel()                         { d.job.follows.Load().Cancel() }
func (d *standIn) Signal(sig syscall.Signal) error { return d.job.follows.Load().Signal(sig) }
func (d *standIn) Assist()                         { d.job.follows.Load().control.Assist() }

func (d *standIn) finishAs(last *Job, outcome Outcome) {
	if pid := last.PID(); pid != 0 {
		d.Start(pid, last.Times().Started)
	}
	d.Linger(last.Stopped())
	d.Finish(outcome, time.Now())
}
