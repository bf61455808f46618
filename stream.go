package wproto

import (
	"context"
	"fmt"
	"iter"
)

// Stream runs one job and yields its items as they come. A slow loop slows only that job, and leaving the loop cancels
// it. If the job does not complete, its error is yielded last. A handler that returns an array in place of items has
// the elements yielded.
func Stream[T any](ctx context.Context, r Runner, method string, params any, opts ...Option) iter.Seq2[T, error] {
	s := apply(method, opts)
	s.Stream = true
	return func(yield func(T, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		var none T
		job, err := s.submit(ctx, r, params)
		if err != nil {
			yield(none, err)
			return
		}
		streamed := false
		for u := range job.Updates(ctx) {
			if u.Kind != ItemUpdate {
				s.callbacks.deliver(u)
				continue
			}
			var item T
			if err := u.Item.Decode(&item); err != nil {
				yield(none, fmt.Errorf("an item cannot be decoded: %w", err))
				return
			}
			streamed = true
			if !yield(item, nil) {
				return
			}
		}
		var items []T
		err = ctx.Err()
		if err == nil && streamed {
			_, err = Result[Payload](ctx, job)
		} else if err == nil {
			items, err = Result[[]T](ctx, job)
			if outcome, _ := job.Outcome(); err != nil && outcome.Error == nil && outcome.Result.JSON()[0] != '[' {
				err = fmt.Errorf("job completed, but %s gives neither items nor an array", method)
			}
		}
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
		if err != nil {
			yield(none, err)
		}
	}
}
