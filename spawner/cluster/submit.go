package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// ErrUnknownJob says that no job has the id, or that its outcome is no longer kept. [Queue.Attach] wraps it.
var ErrUnknownJob = errors.New("unknown job")

// submitWait is how long Submit and Attach wait for a server that is away.
const submitWait = 30 * time.Second

// Submit implements [wproto.Runner], and returns once the job is stored. If the id and attempt are already known, the
// job stands for that one, or is rejected if that has another method or other params. Items come as an array in the
// result, and no updates come. If ctx ends, the job is stopped as by [wproto.Job.Cancel].
func (q *Queue) Submit(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	h, data, unfit := q.encodeJob(ctx, req)
	if unfit != nil {
		return nil, unfit
	}
	id := req.ID
	if id == "" {
		id = q.unique()
	}
	w, err := q.await(ctx, id, req.Attempt, h)
	if err != nil {
		return nil, err
	}
	err = w.store(data, req.ID != "")
	if err != nil {
		defer w.giveUp(err)
		if errors.Is(err, wproto.ErrRejected) {
			return nil, err
		}
		if refused(err) && !errors.Is(err, errUnsure) {
			return nil, wire.Errorf(protocol.CodeUnavailable, "the NATS server refused the job: %v", err)
		}
		if req.ID == "" || ctx.Err() != nil { // it may have been stored, and no caller will come back for it
			w.Cancel()
		}
		return nil, cmp.Or(ctx.Err(), fmt.Errorf("cannot tell whether job %q was stored: %w", id, err))
	}
	if ctx.Done() != nil {
		unwatch := context.AfterFunc(ctx, w.abandon)
		w.Job().OnDone(func() { unwatch() })
	}
	if req.QueueTimeout > 0 {
		timer := time.AfterFunc(req.QueueTimeout, func() { w.stop(expired(), false) })
		w.Job().OnDone(func() { timer.Stop() })
	}
	return w.Job(), nil
}

func (q *Queue) encodeJob(ctx context.Context, req wproto.Request) (head, []byte, *wproto.Error) {
	if len(req.ID) > longestID {
		return head{}, nil, wire.Errorf(protocol.CodeTooLarge, "a job id of %d bytes is over the limit of %d", len(req.ID), longestID)
	}
	if e := cmp.Or(refusal(&req), wire.CheckRequest(&req, protocol.Limits{}.OrDefault())); e != nil {
		return head{}, nil, e
	}
	h := head{Client: q.self, Digest: digest(req.Method, req.Params)}
	if deadline, ok := ctx.Deadline(); ok {
		h.Deadline = deadline.UnixMilli() + 1
	}
	if req.QueueTimeout > 0 {
		h.StartBy = time.Now().Add(req.QueueTimeout).UnixMilli() + 1
	}
	data := h.encode(new(wire.Request(portable(req))))
	return h, data, q.checkSize("request", protocol.CodeTooLarge, data)
}

// portable returns the part of a request that is for the consumer's pool.
func portable(r wproto.Request) *wproto.Request {
	return &wproto.Request{
		Method: r.Method, Params: r.Params, Name: r.Name, Tag: r.Tag, Traceparent: r.Traceparent, Attempt: r.Attempt, Timeout: r.Timeout,
	}
}

// store queues the job, unless it is queued already or has been taken. It returns a [*wproto.Error] if the id is
// another job's. Only a named job can have been submitted before.
func (w *waiter) store(data []byte, named bool) error {
	q := w.q
	ctx, cancel := context.WithTimeout(w.ctx, submitWait)
	defer cancel()
	if first := keyOf(w.Job().ID(), 1); named && w.key != first {
		_, err := w.readOwn(ctx, first)
		if err != nil {
			return err
		}
	}
	if named {
		r, err := w.readOwn(ctx, w.key)
		if err != nil {
			return err
		}
		if r.final() {
			w.see(r)
			w.place.Store(anywhere)
			return nil
		}
	}
	for {
		place, failure := q.put(ctx, q.subject("job", w.key), data, 0)
		switch {
		case failure == nil:
			return w.stored(ctx, place, named)
		case !refused(failure):
			return failure
		}
		// A full server refuses before it compares, so any refusal can hide the job.
		place, err := w.locate(ctx)
		switch {
		case errors.Is(err, wproto.ErrRejected):
			return err
		case place != 0:
			w.place.Store(place)
			return nil
		case !errors.Is(failure, errConflict):
			return failure
		case err != nil:
			return fmt.Errorf("%w: %w", errUnsure, err)
		case !sleep(ctx, pause):
			return ctx.Err()
		}
	}
}

// stored ends a submission whose write is committed. Another job with the same name may have come and gone just before
// that write, and then this one is withdrawn. If the check gets no answer, the job's outcome makes it later.
func (w *waiter) stored(ctx context.Context, place uint64, named bool) error {
	if named {
		_, err := w.readOwn(ctx, w.key)
		if errors.Is(err, wproto.ErrRejected) {
			_ = w.q.ask(func(ctx context.Context) error { return w.q.jobs.DeleteMsg(ctx, place) }) // or else a consumer drops it
			return err
		}
	}
	w.place.Store(place)
	return nil
}

// readOwn reads a record of the waiter's id, and returns a [*wproto.Error] if it is another job's.
func (w *waiter) readOwn(ctx context.Context, key string) (record, error) {
	r, err := w.q.read(ctx, key)
	if e := w.clash(r.head); e != nil {
		return record{}, e
	}
	return r, err
}

// locate returns the job's place, or 0 if the queue does not know it, and brings it up to date with its record. It
// returns a [*wproto.Error] if the id is another job's.
func (w *waiter) locate(ctx context.Context) (place uint64, err error) {
	queued, taken, err := w.q.find(ctx, w.key)
	if err != nil {
		return 0, err
	}
	var r record
	if taken != nil {
		place = anywhere
		r, err = recordOf(taken)
		if err != nil {
			return 0, err
		}
	}
	owner := r.head
	if queued != nil && owner.Digest == "" {
		owner, _, _ = decodeJob(queued.Data) // one that cannot be read has no digest
	}
	if e := w.clash(owner); e != nil {
		return 0, e
	}
	w.see(r)
	if place == 0 && queued != nil {
		place = queued.Sequence
	}
	return place, nil
}

// Attach returns the latest attempt of a job that anyone submitted, or [ErrUnknownJob]. ctx bounds only the search.
// Cancelling the job stops it for every caller.
func (q *Queue) Attach(ctx context.Context, id string) (*wproto.Job, error) {
	if id == "" || len(id) > longestID {
		return nil, fmt.Errorf("%w: an id has 1 to %d bytes", ErrUnknownJob, longestID)
	}
	ctx, cancel := context.WithTimeout(ctx, submitWait)
	defer cancel()
	queued, taken, err := q.find(ctx, token(id)+".*")
	if err != nil {
		return nil, err
	}
	var job head
	attempt, place := 0, uint64(anywhere)
	if queued != nil {
		job, _, _ = decodeJob(queued.Data) // only for its client and its digest
		attempt, place = attemptIn(queued.Subject), queued.Sequence
	}
	if taken != nil && attemptIn(taken.Subject) > attempt {
		attempt, place = attemptIn(taken.Subject), anywhere
	}
	if attempt == 0 {
		return nil, fmt.Errorf("%w %q in queue %s, which keeps outcomes for %v", ErrUnknownJob, id, q.cfg.Queue, q.cfg.Retention)
	}
	r, err := q.read(ctx, keyOf(id, attempt))
	if err != nil {
		return nil, err
	}
	w, err := q.await(context.Background(), id, attempt, head{Client: job.Client, Digest: cmp.Or(r.Digest, job.Digest)})
	if err != nil {
		return nil, err
	}
	w.see(r)
	w.place.Store(place)
	return w.Job(), nil
}
