package wproto

import (
	"cmp"
	"context"
	"fmt"

	"github.com/wproto/wproto/internal/jsonx"
)

// Call runs one job and decodes its result into a T. See [NewRequest] for params.
//
// If the job does not complete, the error is an [*Error]. If ctx ends first, Call returns ctx's error at once, and the
// job is stopped as [Runner] describes.
func Call[T any](ctx context.Context, r Runner, method string, params any, opts ...Option) (result T, err error) {
	s := apply(method, opts)
	req, err := s.request(params)
	var job *Job
	if err == nil {
		job, err = r.Submit(ctx, req)
	}
	if err == nil && s.callbacks != nil {
		job.Updates(ctx)(func(u Update) bool { s.callbacks.deliver(u); return true })
		err = ctx.Err() // the job may have completed, but some of its updates were not delivered
	}
	if err == nil {
		_, err = job.Wait(ctx)
	}
	if err != nil {
		return result, cmp.Or(ctx.Err(), err)
	}

	var mode jsonx.Mode
	if p, ok := job.state().Control().(private); ok && p.Private(r) {
		mode = jsonx.Take
		if _, callers := params.(Payload); !callers {
			_, copies := jsonx.Doc(req.Params).Parts()
			jsonx.Recycle(copies)
		}
	}
	result, err = decode[T](ctx, job, mode)
	if err != nil {
		return result, cmp.Or(ctx.Err(), err)
	}
	return result, nil
}

// private is a job's controller that can tell, once the job has finished, that no one but the caller of r's Submit can
// see its request or its result. Call then spares a copy of the one's blobs, and fresh memory for the other's.
type private interface{ Private(r Runner) bool }

// Submit starts one job without waiting for it. The job lives under ctx, as [Runner] describes.
func Submit(ctx context.Context, r Runner, method string, params any, opts ...Option) (*Job, error) {
	s := apply(method, opts)
	job, err := s.submit(ctx, r, params)
	return s.callbacks.attend(job), err
}

func (s *settings) submit(ctx context.Context, r Runner, params any) (*Job, error) {
	req, err := s.request(params)
	if err != nil {
		return nil, err
	}
	return r.Submit(ctx, req)
}

// Result waits for a job and decodes its result into a T. The error is the job's [*Error], ctx's error, or says why
// the result is not a T.
func Result[T any](ctx context.Context, job *Job) (T, error) { return decode[T](ctx, job, 0) }

func decode[T any](ctx context.Context, job *Job, mode jsonx.Mode) (T, error) {
	var result T
	outcome, err := job.Wait(ctx)
	if err != nil {
		return result, err
	}
	if outcome.Error != nil {
		return result, outcome.Error
	}
	if data, blobs := jsonx.Doc(outcome.Result).Parts(); len(blobs) > 0 {
		err = jsonx.UnmarshalBlobs(data, blobs, &result, mode)
	} else {
		err = outcome.Result.Decode(&result)
	}
	if err != nil {
		return *new(T), fmt.Errorf("job completed, but its result cannot be decoded: %w", err)
	}
	return result, nil
}

// WaitAll waits until every job has its outcome, whatever that is, or returns ctx's error. It stops no job.
func WaitAll(ctx context.Context, jobs ...*Job) error {
	for _, job := range jobs {
		if _, err := job.Wait(ctx); err != nil {
			return err
		}
	}
	return nil
}
