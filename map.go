package wproto

import (
	"cmp"
	"context"
	"iter"
	"sync/atomic"
)

const (
	defaultWindow = 1024
	windowBytes   = 256 << 20
)

// Map runs one job for each params value, and yields one result or error for each, in the same order. A job that does
// not complete does not stop the others.
//
// Map reads params on a goroutine of its own, ahead of the loop by at most 1024 jobs (see [WithWindow]), and by fewer
// once their params and expected results pass 256 MiB. Leaving the loop stops the jobs in between, as the end of ctx
// does, and waits for params to return. If ctx ends, its error is the last thing yielded.
func Map[R, P any](ctx context.Context, r Runner, method string, params iter.Seq[P], opts ...Option) iter.Seq2[R, error] {
	s := apply(method, opts)
	return func(yield func(R, error) bool) {
		runMap(ctx, r, s, params, false, func(_ int, result R, err error) bool { return yield(result, err) })
	}
}

// Indexed is a result, and the place of its params in the input, counted from 0.
type Indexed[R any] struct {
	Index  int
	Result R
}

// MapUnordered is [Map] with each result or error yielded as soon as its job ends, so a slow job holds up no other.
// It reads up to two windows ahead. Index is set beside a job's error too, and is -1 beside that of ctx.
func MapUnordered[R, P any](ctx context.Context, r Runner, method string, params iter.Seq[P], opts ...Option) iter.Seq2[Indexed[R], error] {
	s := apply(method, opts)
	return func(yield func(Indexed[R], error) bool) {
		runMap(ctx, r, s, params, true, func(i int, result R, err error) bool { return yield(Indexed[R]{i, result}, err) })
	}
}

func runMap[R, P any](ctx context.Context, r Runner, s settings, params iter.Seq[P], unordered bool, yield func(int, R, error) bool) {
	ctx, stop := context.WithCancel(ctx)
	w := &window{slots: make(chan slot, cmp.Or(max(s.window, 0), defaultWindow)-1), freed: make(chan struct{}, 1)}
	go fill(ctx, w, r, s, params)
	defer func() {
		stop()
		for range w.slots { // waits for fill
		}
	}()
	slots := w.inOrder
	if unordered {
		slots = func(yield func(slot) bool) { w.asDone(ctx, yield) }
	}
	var none R
	for next := range slots {
		result, err := none, next.err
		if err == nil {
			result, err = Result[R](ctx, next.job)
		}
		if err != nil && ctx.Err() != nil {
			w.cut.Store(true)
			break
		}
		w.release(next)
		if !yield(next.index, result, err) {
			return
		}
	}
	if w.cut.Load() {
		yield(-1, none, ctx.Err())
	}
}

// window holds the jobs between a Map's input and its output.
type window struct {
	slots      chan slot
	freed      chan struct{}
	bytes      atomic.Int64 // the sum of the slots' weights
	resultSize atomic.Int64 // of recent results
	cut        atomic.Bool  // ctx ended before the input did
}

type slot struct {
	index  int
	job    *Job
	err    error
	weight int64
}

func fill[P any](ctx context.Context, w *window, r Runner, s settings, params iter.Seq[P]) {
	defer close(w.slots)
	index := 0
	for p := range params {
		for w.bytes.Load() > windowBytes && ctx.Err() == nil {
			select {
			case <-w.freed:
			case <-ctx.Done():
			}
		}
		if ctx.Err() != nil {
			w.cut.Store(true)
			return
		}
		req, err := s.request(p)
		next := slot{index: index, err: err, weight: int64(req.Params.Size()) + w.resultSize.Load()}
		if err == nil {
			next.job, next.err = r.Submit(ctx, req)
			next.job = s.callbacks.attend(next.job)
		}
		w.bytes.Add(next.weight)
		w.slots <- next
		index++
	}
}

func (w *window) inOrder(yield func(slot) bool) {
	for next := range w.slots {
		if !yield(next) {
			return
		}
	}
}

// asDone yields each slot once it has an outcome. A slot keeps its room in the window until then.
func (w *window) asDone(ctx context.Context, yield func(slot) bool) {
	done := make(chan slot, cap(w.slots)+1) // has room for all that are watched, so that a send never blocks
	for open, watched := true, 0; open || watched > 0; {
		var more <-chan slot
		if open && watched < cap(done) {
			more = w.slots
		}
		select {
		case next, ok := <-more:
			if !ok {
				open = false
				continue
			}
			watched++
			if next.err != nil {
				done <- next
			} else {
				next.job.state().WhenDone(func() { done <- next })
			}
		case next := <-done:
			watched--
			if !yield(next) {
				return
			}
		case <-ctx.Done():
			w.cut.Store(true)
			return
		}
	}
}

func (w *window) release(s slot) {
	if s.job != nil {
		outcome, _ := s.job.Outcome()
		w.resultSize.Store((w.resultSize.Load() + int64(outcome.Result.Size())) / 2)
	}
	if w.bytes.Add(-s.weight)+s.weight > windowBytes {
		select {
		case w.freed <- struct{}{}:
		default:
		}
	}
}
