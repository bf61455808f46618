package jobfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"sync"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// sweepEvery is half of the longest that an outcome waits, behind a slower job, before it is in the journal.
const sweepEvery = 20 * time.Millisecond

// Runner is where a Run's jobs go.
type Runner interface {
	// Begin is [wproto.Runner.Submit]. The CutShort is set even with an error.
	Begin(ctx context.Context, req wproto.Request) (*wproto.Job, CutShort, error)
	// Stores says that jobs outlive this process, and that a job's id stands for it if it is submitted again.
	Stores() bool
}

// CutShort reports whether a job ended with this error, at this time, only because its runner was told to stop.
type CutShort func(*wproto.Error, time.Time) bool

// Run is one pass over the input.
type Run struct {
	spec    *Spec
	in      *input
	results *Results // nil for outcomes that go to a stream
	size    int      // of the window
	window  window
	read    entry // the last line read; only Map's reading goroutine uses it
	unsure  error // why it stopped, if a job may or may not have been stored; likewise
}

// Outcome is how one line's job ended. A line that is not a valid job has one too.
type Outcome struct {
	wproto.Outcome
	entry entry
	held  bool // it stays in the journal, since a line before it has no outcome
}

// End returns the offset in the input at which the line ends.
func (o Outcome) End() int64 { return o.entry.end }

// Earlier says that the job ended in an earlier run, whose outcomes [Results.Written] has counted.
func (o Outcome) Earlier() bool { return o.entry.earlier }

// Start begins to read src, far enough ahead to keep that many workers busy. With results, it passes over the lines
// that have an outcome there.
func (s *Spec) Start(src io.Reader, results *Results, workers int) *Run {
	size := 1024
	if s.captures() {
		size = 64 // each job in it holds its output
	}
	return &Run{
		spec: s, in: newInput(src, s.format()), results: results,
		size: max(size, 4*workers), window: window{entries: map[int]entry{}},
	}
}

// Stop ends the input early, even while a read waits. The jobs that have been submitted go on. Any goroutine may call it.
func (r *Run) Stop() { r.in.stop() }

// Err returns why the run ended before its input did. It is valid once the loop over Outcomes has ended.
func (r *Run) Err() error {
	if r.in.err != nil {
		return fmt.Errorf("cannot read the input: %w", r.in.err)
	}
	return r.unsure
}

// Outcomes runs the jobs, and yields their outcomes until the input or ctx ends. Call it once. Leaving the loop waits for
// the next line of input, unless Stop has been called.
//
// A job that was cut short has no outcome in Results, so that the next run takes it up. Elsewhere it has one if it started.
func (r *Run) Outcomes(ctx context.Context, runner Runner, opts ...wproto.Option) iter.Seq[Outcome] {
	opts = append(opts, wproto.WithWindow(r.size))
	if r.spec.captures() {
		opts = append(opts, wproto.CaptureOutput())
	}
	return func(yield func(Outcome) bool) {
		if r.results != nil {
			stop := r.startSweeping(ctx)
			defer stop()
		}
		gap := false
		for next, err := range r.mapped(ctx, submitter{r, runner}, opts) {
			if ctx.Err() != nil {
				return
			}
			o := Outcome{Result: next.Result, entry: r.window.take(next.Index)}
			if err != nil && !o.entry.earlier {
				o.Error = wire.AsError(err, protocol.CodeInternal)
			}
			if o.cutShort() && (r.results != nil || !o.started()) {
				gap = true
				continue
			}
			o.held = gap && r.results != nil && !r.spec.Unordered
			if o.held && o.entry.job != nil {
				r.save(o)
			}
			if !yield(o) {
				return
			}
		}
	}
}

// Append appends the outcome's line of output, with its LF, unless that is for a later run to write.
func (r *Run) Append(dst []byte, o Outcome) []byte {
	switch {
	case o.held:
		return dst
	case o.entry.earlier:
		return r.results.appendSaved(dst, o.entry.number)
	}
	return r.spec.appendLine(dst, o)
}

func (o Outcome) cutShort() bool {
	if o.Error == nil || o.entry.cutShort == nil || o.entry.stands {
		return false
	}
	var ended time.Time
	if o.entry.job != nil {
		ended = o.entry.job.Times().Finished
	}
	return o.entry.cutShort(o.Error, ended)
}

func (o Outcome) started() bool {
	return o.entry.job != nil && !o.Error.NotStarted && !errors.Is(o.Error, wproto.ErrRejected)
}

// startSweeping saves the outcomes that wait behind a slower job, until ctx ends or stop is called.
func (r *Run) startSweeping(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var sweeper sync.WaitGroup
	sweeper.Go(func() {
		for ticks := time.Tick(sweepEvery); ; {
			select {
			case <-ticks:
				r.window.sweep(func(o Outcome) bool { return ctx.Err() == nil && r.save(o) })
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		sweeper.Wait()
	}
}

// save puts an outcome in the journal, and reports whether it belongs there.
func (r *Run) save(o Outcome) bool {
	if o.cutShort() {
		return false
	}
	if !o.entry.stands {
		r.results.save(o.entry.number, r.spec.appendLine(nil, o))
	}
	return true
}

// mapped is Map or MapUnordered, with an index in both cases.
func (r *Run) mapped(ctx context.Context, runner wproto.Runner, opts []wproto.Option) iter.Seq2[wproto.Indexed[wproto.Payload], error] {
	method := r.spec.Method
	if r.spec.Command != nil {
		method = wproto.RunCommand
	}
	if r.spec.Unordered {
		return wproto.MapUnordered[wproto.Payload](ctx, runner, method, r.params, opts...)
	}
	return func(yield func(wproto.Indexed[wproto.Payload], error) bool) {
		index := 0
		for result, err := range wproto.Map[wproto.Payload](ctx, runner, method, r.params, opts...) {
			if !yield(wproto.Indexed[wproto.Payload]{Index: index, Result: result}, err) {
				return
			}
			index++
		}
	}
}

// params yields a value for each line that is not blank and is not in the results yet. A line that needs no job takes
// its place in the Map all the same, which keeps the order and bounds the journal.
func (r *Run) params(yield func(wproto.Payload) bool) {
	for data, ok := r.in.next(); ok; data, ok = r.in.next() {
		var params wproto.Payload
		r.read = entry{number: r.in.number, end: r.in.offset}
		switch {
		case r.results != nil && r.results.Written.has(r.read.number):
			continue
		case r.results != nil && r.results.Written.waiting[r.read.number]:
			r.read.earlier = true
		default:
			params, r.read.refusal = r.in.params(data)
		}
		if !yield(params) {
			return
		}
	}
}

// errEarlier is what Map gets for a line whose job ended in an earlier run.
var errEarlier = errors.New("the line has an outcome already")

// submitter is the Runner of a Run's Map. It enters each line in the window, with its job if it needs one.
type submitter struct {
	run    *Run
	runner Runner
}

// Submit implements wproto.Runner, for the line that was read last.
func (s submitter) Submit(ctx context.Context, req wproto.Request) (_ *wproto.Job, err error) {
	e := s.run.read
	switch {
	case e.refusal != nil:
		err = e.refusal
	case e.earlier:
		err = errEarlier
	default:
		resumable := s.run.results != nil && s.runner.Stores()
		if resumable {
			req.ID = s.run.results.id + "-" + strconv.FormatInt(e.number, 10)
		}
		e.job, e.cutShort, err = s.runner.Begin(ctx, req)
		if _, definite := errors.AsType[*wproto.Error](err); resumable && err != nil && !definite {
			// The job may have been stored. The next run finds out, by its id.
			e.cutShort = func(*wproto.Error, time.Time) bool { return true }
			s.run.unsure = err
			s.run.Stop()
		}
	}
	s.run.window.add(e)
	return e.job, err
}
