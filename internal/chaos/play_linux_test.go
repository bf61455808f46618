package chaos

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
)

// playBatch submits the plain jobs in a row and waits for them. Every other card has a goroutine, so that none waits
// for another. No wait here has a bound of its own: round.play has the one for all.
func (r *round) playBatch(cards []*card) {
	var others sync.WaitGroup
	for _, c := range cards {
		if c.kind == plain {
			r.submit(context.Background(), c)
			continue
		}
		others.Go(func() {
			r.playCard(c)
			c.awaitStop()
			c.played.Store(true)
		})
	}
	for _, c := range cards {
		if c.kind != plain {
			continue
		}
		job := c.tries[0].job
		if job != nil {
			_, _ = job.Wait(context.Background())
			<-job.Stopped()
		}
		c.played.Store(true)
	}
	others.Wait()
}

func (r *round) playCard(c *card) {
	switch {
	case c.kind.method == "":
		r.disturb(c)
	case c.kind.method == "stream":
		r.readStream(c)
	case c.kind == output, c.kind == noOutput:
		r.readOutput(c)
	case c.attempts() > 1:
		r.retry(c)
	case c.hasRunLimit():
		r.submit(context.Background(), c, wproto.WithTimeout(c.delay))
	case c.kind == queueLimit:
		r.submit(context.Background(), c, wproto.WithQueueTimeout(c.delay))
	case c.kind == noWait:
		r.submit(context.Background(), c, wproto.NoWait())
	case c.is(cancelEarly, cancelRunning, endContext, hang, stoppedParent):
		r.cancel(c)
	case c.is(pause, pauseShared):
		r.pause(c)
	case c.is(signal, signalShared):
		r.signal(c)
	default:
		r.submit(context.Background(), c)
	}
}

// submit returns nil if the job was refused, which the audit judges as it does any outcome.
func (r *round) submit(ctx context.Context, c *card, opts ...wproto.Option) *wproto.Job {
	req, err := wproto.NewRequest(c.kind.method, c.params(), opts...)
	if err != nil {
		panic(err)
	}
	job, _ := c.recording(r.pool).Submit(ctx, req)
	return job
}

// awaitTurn waits until the job has run for the card's delay.
func (c *card) awaitTurn(job *wproto.Job) {
	for job.Status() == wproto.Pending {
		time.Sleep(500 * time.Microsecond)
	}
	time.Sleep(time.Until(job.Times().Started.Add(c.delay)))
}

func (r *round) cancel(c *card) {
	ctx, end := context.WithCancel(context.Background())
	defer end()
	job := r.submit(ctx, c)
	if job == nil {
		return
	}
	if c.kind != cancelEarly {
		c.awaitTurn(job)
	}
	c.cancelled = true
	if c.kind == endContext || c.kind == stoppedParent && c.pick%4 == 1 {
		end()
	} else {
		job.Cancel()
	}
	<-job.Done()
}

func (r *round) pause(c *card) {
	job := r.submit(context.Background(), c)
	if job == nil {
		return
	}
	c.awaitTurn(job)
	c.cancelled = c.ms == testkit.Forever
	paused := r.took(c, "paused", job.Pause())
	if paused {
		time.Sleep(c.delay)
	}
	if paused && c.pick%3 == 0 {
		c.cancelled = true
	} else if paused {
		r.took(c, "paused", job.Resume())
	}
	if c.cancelled {
		job.Cancel()
	}
}

// signal sends one that ends a worker, so that a stray one shows. A job that would wait for ever has no other end.
func (r *round) signal(c *card) {
	var opts []wproto.Option
	started := make(chan struct{})
	watched := c.pick%2 == 0
	if watched {
		c.told = -1
		tell := sync.OnceFunc(func() { close(started) })
		opts = append(opts, wproto.OnStart(func(pid int) {
			c.told = pid
			tell()
		}))
	}
	job, err := wproto.Submit(context.Background(), c.recording(r.pool), c.kind.method, c.params(), opts...)
	if err != nil {
		return
	}
	if watched {
		select {
		case <-started:
		case <-job.Done():
		}
	}
	c.awaitTurn(job)
	c.signalled = r.took(c, "signalled", job.Signal(syscall.SIGHUP))
	c.cancelled = !c.signalled && c.ms == testkit.Forever
	if c.cancelled {
		job.Cancel()
	}
	<-job.Done()
}

// took notes the result of Pause, Resume or Signal, and reports whether it had effect.
func (r *round) took(c *card, effect string, err error) bool {
	switch {
	case err == nil:
		c.effect = effect
	case errors.Is(err, wproto.ErrShared) && r.shared:
		c.effect = "refused as shared"
	case !errors.Is(err, wproto.ErrNotRunning):
		r.fault(c, "was not %s: %v", effect, err)
	}
	return err == nil
}

// item is one of a stream.
type item struct {
	ID, Index int
	Data      []byte
}

// readStream requires the items in order with no gap, all of them if the job completes, and otherwise its error last.
func (r *round) readStream(c *card) {
	var failure error
	read := 0
	for got, err := range wproto.Stream[item](context.Background(), c.recording(r.pool), "stream", c.params()) {
		if failure != nil {
			r.fault(c, "streamed on after the error %v", failure)
		}
		failure = err
		if err != nil {
			continue
		}
		if got.ID != c.id || got.Index != read || !bytes.Equal(got.Data, c.blob()) {
			r.fault(c, "gave item %d of job %d, with %d bytes, in place of item %d with its %d", got.Index, got.ID, len(got.Data), read, c.size)
		}
		if c.kind != stream && read == c.pick%4 {
			time.Sleep(10 * c.delay) // often long enough for the job to lose its slot
		}
		c.streamed = true
		read++
		if c.kind == leftStream && read > c.pick%8 {
			c.cancelled = true
			return
		}
	}
	if failure == nil && read != c.items {
		r.fault(c, "streamed %d items of %d, and no error", read, c.items)
	}
	r.checkHeard(c, failure)
}

// checkHeard requires that a caller's error is that of the job's last try.
func (r *round) checkHeard(c *card, err error) {
	tries := c.triesNow()
	last := tries[len(tries)-1]
	if last.job != nil {
		last.outcome, _ = last.job.Wait(context.Background())
	}
	heard, _ := errors.AsType[*wproto.Error](err)
	if (heard == nil) != (err == nil) || code(heard) != code(last.outcome.Error) {
		r.fault(c, "gave its caller the error %v", err)
	}
}

// code returns 0 for no error.
func code(e *wproto.Error) int {
	if e == nil {
		return 0
	}
	return e.Code
}

// readOutput requires exactly what the job printed, or the start of that if it did not complete.
func (r *round) readOutput(c *card) {
	var stdout, stderr bytes.Buffer
	option := wproto.CaptureOutput()
	if c.pick%2 == 0 {
		option = wproto.WithOutput(&stdout, &stderr)
	}
	job, err := wproto.Submit(context.Background(), c.recording(r.pool), c.kind.method, c.params(), option)
	if err != nil {
		return
	}
	outcome, _ := job.Wait(context.Background())
	capturedOut, capturedErr := job.Output()
	stdout.Write(capturedOut)
	stderr.Write(capturedErr)
	for name, got := range map[string]string{"out": stdout.String(), "err": stderr.String()} {
		want := c.printed(name)
		if !strings.HasPrefix(want, got) || outcome.Error == nil && got != want {
			r.fault(c, "printed %d bytes on std%s, and its caller got %d: %.60q to %q", len(want), name, len(got), got, got[max(len(got)-60, 0):])
		}
	}
}

// retry requires that the job is tried for as long as the policy says, and ends as the last try that may have run.
func (r *round) retry(c *card) {
	var opts []wproto.Option
	if c.hasRunLimit() {
		opts = append(opts, wproto.WithTimeout(c.delay))
	}
	runner := wproto.Retry(c.recording(r.pool), wproto.RetryPolicy{Attempts: c.attempts(), Backoff: 100 * time.Microsecond})
	_, err := wproto.Call[any](context.Background(), runner, c.kind.method, c.params(), opts...)
	heard, _ := errors.AsType[*wproto.Error](err)

	var want *wproto.Error
	ran := false
	tries := c.triesNow()
	for i, y := range tries {
		if y.job != nil {
			y.outcome, _ = y.job.Wait(context.Background())
		}
		e := y.outcome.Error
		again := e != nil && e.Status() != wproto.Rejected && i+1 < c.attempts()
		if y.attempt != i+1 || again != (i+1 < len(tries)) {
			r.fault(c, "had %d tries of %d, and try %d was attempt %d", len(tries), c.attempts(), i+1, y.attempt)
		}
		if !ran || e == nil || e.Status() != wproto.Rejected {
			want = e
		}
		ran = ran || !deniesStart(e)
	}
	if (heard == nil) != (err == nil) || code(heard) != code(want) || ran && deniesStart(heard) {
		r.fault(c, "gave its caller the error %#v", err)
	}
}
