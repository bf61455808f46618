package jobfile

import (
	"context"
	"io"
	"iter"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/peer"
	"github.com/wproto/wproto/protocol"
)

// Run is one pass over the input.
type Run struct {
	spec   *Spec
	in     *input
	window int
}

// Outcome is how one line's job ended. A line that is not a valid job has one too.
type Outcome struct {
	wproto.Outcome
	line inputLine
}

// End returns the offset in the input at which the line ends.
func (o Outcome) End() int64 { return o.line.end }

// Start begins to read src, far enough ahead to keep that many workers busy. It passes over the lines in earlier.
func (s *Spec) Start(src io.Reader, earlier Written, workers int) *Run {
	window := 1024
	if s.captures() {
		window = 64 // each job in it holds its output
	}
	window = max(window, 4*workers)
	in := newInput(src, s.format(), window)
	in.written = earlier
	return &Run{s, in, window}
}

// Stop ends the input early, even while a read waits. The jobs that have been submitted go on. Any goroutine may call it.
func (r *Run) Stop() { r.in.stop() }

// Err returns why the input could not be read to its end. It is valid once the loop over Outcomes has ended.
func (r *Run) Err() error { return r.in.err }

// Outcomes runs the jobs, and yields their outcomes until the input or ctx ends. Call it once. Leaving the loop waits for
// the next line of input, unless Stop has been called.
func (r *Run) Outcomes(ctx context.Context, runner wproto.Runner, opts ...wproto.Option) iter.Seq[Outcome] {
	origins := origins{lines: r.in.lines, passed: map[int]inputLine{}}
	if r.spec.captures() {
		origins.captured = &capturing{runner, make(chan *wproto.Job, cap(r.in.lines))}
		runner, opts = origins.captured, append(opts, wproto.CaptureOutput())
	}
	return func(yield func(Outcome) bool) {
		for next, err := range r.results(ctx, runner, append(opts, wproto.WithWindow(r.window))) {
			if ctx.Err() != nil {
				return
			}
			line := origins.take(next.Index)
			outcome := wproto.Outcome{Result: next.Result, Error: line.refusal}
			if err != nil && line.refusal == nil {
				outcome.Error = peer.AsError(err, protocol.CodeInternal)
			}
			if !yield(Outcome{outcome, line}) {
				return
			}
		}
	}
}

// results is Map or MapUnordered, with an index in both cases.
func (r *Run) results(ctx context.Context, runner wproto.Runner, opts []wproto.Option) iter.Seq2[wproto.Indexed[wproto.Payload], error] {
	method := r.spec.Method
	if r.spec.Command != nil {
		method = wproto.RunCommand
	}
	if r.spec.Unordered {
		return wproto.MapUnordered[wproto.Payload](ctx, runner, method, r.in.params, opts...)
	}
	return func(yield func(wproto.Indexed[wproto.Payload], error) bool) {
		next := wproto.Indexed[wproto.Payload]{Index: -1}
		for result, err := range wproto.Map[wproto.Payload](ctx, runner, method, r.in.params, opts...) {
			if next.Index, next.Result = next.Index+1, result; !yield(next, err) {
				return
			}
		}
	}
}

// capturing is a Runner that keeps a Map's jobs, in order, for the sake of their output.
type capturing struct {
	wproto.Runner
	jobs chan *wproto.Job // nil for one that was not accepted
}

// Submit implements wproto.Runner.
func (c *capturing) Submit(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	job, err := c.Runner.Submit(ctx, req)
	c.jobs <- job
	return job, err
}

// origins finds the line that each of a Map's results belongs to.
type origins struct {
	lines    <-chan inputLine
	captured *capturing // may be nil
	taken    int
	passed   map[int]inputLine // of jobs that a later one has overtaken
}

// take returns the line of the job at index, whose outcome is known.
func (o *origins) take(index int) inputLine {
	for o.taken <= index {
		line := <-o.lines
		if o.captured != nil && line.refusal == nil {
			line.job = <-o.captured.jobs
		}
		if o.taken++; o.taken > index {
			return line
		}
		o.passed[o.taken-1] = line
	}
	defer delete(o.passed, index)
	return o.passed[index]
}
