package wproto

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/wproto/wproto/protocol"
)

// RetryPolicy says when a job is tried again. Every field is optional.
type RetryPolicy struct {
	// Attempts is how many tries a job gets in all; 3 by default.
	Attempts int
	// Backoff is the wait before the second try, 100 ms by default. It doubles for each later one, up to MaxBackoff,
	// 30 s by default. Each wait is drawn from the upper half of that.
	Backoff, MaxBackoff time.Duration
	// On lists the statuses that qualify; by default Failed, Crashed and TimedOut. An error that is marked permanent
	// never does, nor does one that another try cannot change, such as invalid params.
	On []Status
}

// Retry returns a Runner that tries jobs again on r. Use it only for jobs that are safe to run twice.
//
// A try never overlaps the one before it, and none follows one that streamed an item. The job keeps the id of its
// first try and ends with the outcome of its last, leaving aside any try that did not start.
//
// If r has a method Closed() <-chan struct{}, as a pool and a queue do, a job that waits for its next try ends as soon as
// that channel is closed.
func Retry(r Runner, p RetryPolicy) Runner {
	p.Attempts = cmp.Or(max(p.Attempts, 0), 3)
	p.Backoff = cmp.Or(max(p.Backoff, 0), 100*time.Millisecond)
	p.MaxBackoff = cmp.Or(max(p.MaxBackoff, 0), max(30*time.Second, p.Backoff))
	if p.On == nil {
		p.On = []Status{Failed, Crashed, TimedOut}
	}
	return &retrier{r, p}
}

type retrier struct {
	runner Runner
	RetryPolicy
}

// Closed returns the runner's channel, or nil if it has none.
func (r *retrier) Closed() <-chan struct{} {
	if closer, ok := r.runner.(interface{ Closed() <-chan struct{} }); ok {
		return closer.Closed()
	}
	return nil
}

func (p *RetryPolicy) allows(e *Error, tries int) bool {
	if e == nil || e.Permanent || tries >= p.Attempts {
		return false
	}
	switch e.Code {
	case protocol.CodeParse, protocol.CodeInvalidRequest, protocol.CodeMethodNotFound, protocol.CodeInvalidParams,
		protocol.CodeTooLarge, protocol.CodeResultTooLarge, protocol.CodeClosed, protocol.CodeUnavailable:
		return false
	}
	return slices.Contains(p.On, e.Status())
}

func (p *RetryPolicy) wait(tries int) time.Duration {
	d := p.Backoff
	for ; tries > 1 && d <= p.MaxBackoff/2; tries-- {
		d *= 2
	}
	if tries > 1 || d > p.MaxBackoff {
		d = p.MaxBackoff
	}
	return d - rand.N(d/2+1)
}

// retried is a job that stands for a series of tries.
type retried struct {
	standIn
	*retrier
	req   Request
	tries int
	ran   *Error // of the last try that may have run

	mu        sync.Mutex
	cancelled bool
	stopWait  context.CancelFunc // set between tries
}

func (r *retrier) Submit(ctx context.Context, req Request) (*Job, error) {
	j := &retried{retrier: r, req: req, tries: 1}
	j.req.Attempt = max(req.Attempt, 1)
	try, err := r.runner.Submit(ctx, req)
	if err != nil {
		e, _ := errors.AsType[*Error](err)
		if !r.allows(e, 1) {
			return nil, err
		}
		try = rejectedJob(e)
	}
	j.InitAs(try.state(), j)
	j.req.ID = cmp.Or(req.ID, j.Name())
	j.watch(ctx, try)
	return j.job(), nil
}

func rejectedJob(e *Error) *Job {
	d := new(jobState)
	d.Init(0, time.Now(), ended{})
	d.Finish(Outcome{Error: e}, time.Now())
	return (*Job)(d)
}

// watch has the job follow a try.
func (j *retried) watch(ctx context.Context, try *Job) {
	j.Follow(try.state())
	try.state().Redirect(&j.jobState)
	try.state().WhenDone(func() {
		outcome, _ := try.Outcome()
		e := outcome.Error
		if e != nil && !e.NotStarted && e.Status() != Rejected {
			j.ran = e
		}
		j.mu.Lock()
		again := !j.cancelled && j.allows(e, j.tries) && !try.state().Streamed()
		j.mu.Unlock()
		if again {
			go j.again(ctx, try)
		} else {
			j.end(try, outcome)
		}
	})
}

func (j *retried) again(ctx context.Context, last *Job) {
	tryCtx, stop := context.WithCancel(ctx)
	j.mu.Lock()
	j.stopWait = stop
	if j.cancelled {
		stop()
	}
	j.mu.Unlock()
	select {
	case <-last.Stopped():
	case <-tryCtx.Done():
	}
	select {
	case <-time.After(j.wait(j.tries)):
	case <-j.Closed():
		stop()
		j.end(last, last.outcome())
		return
	case <-tryCtx.Done():
	}

	j.tries++
	j.req.Attempt++
	var try *Job
	err := tryCtx.Err()
	if err == nil {
		try, err = j.runner.Submit(tryCtx, j.req)
	}
	if err != nil {
		e, rejected := errors.AsType[*Error](err)
		if !rejected && tryCtx.Err() == nil { // a queue can fail without knowing whether it has the job
			stop()
			j.end(last, Outcome{Error: &Error{Code: protocol.CodeInternal, Message: err.Error(), Cause: j.ran}})
			return
		}
		if !rejected {
			stop()
			e = &Error{Code: protocol.CodeCancelled, Message: "job cancelled between tries", NotStarted: true}
			if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				e.Code, e.Message = protocol.CodeTimeout, "job timed out between tries"
			}
			j.end(last, Outcome{Error: e})
			return
		}
		try = rejectedJob(e)
	}
	try.state().WhenDone(stop)
	j.mu.Lock()
	j.stopWait = nil
	j.Follow(try.state())
	cancelled := j.cancelled
	j.mu.Unlock()
	if cancelled {
		try.Cancel()
	}
	j.watch(ctx, try)
}

// end keeps the outcome from claiming that the job never ran when an earlier try did.
func (j *retried) end(last *Job, outcome Outcome) {
	switch e := outcome.Error; {
	case e == nil || j.ran == nil:
	case e.Status() == Rejected:
		outcome.Error = j.ran
	case e.NotStarted:
		stopped := *e
		stopped.NotStarted, stopped.Cause = false, j.ran
		outcome.Error = &stopped
	}
	j.finishAs(last, outcome)
}

func (j *retried) Cancel() {
	j.mu.Lock()
	j.cancelled = true
	stopWait := j.stopWait
	j.mu.Unlock()
	if stopWait != nil {
		stopWait()
	}
	j.standIn.Cancel()
}

// ended is the Controller of a job that was over from the start.
type ended struct{}

func (ended) Cancel()                     {}
func (ended) Assist()                     {}
func (ended) Signal(syscall.Signal) error { return ErrNotRunning }
