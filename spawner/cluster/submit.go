package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/peer"
	"github.com/wproto/wproto/protocol"
)

// ErrUnknownJob says that no job has the id, or that its outcome is no longer kept. [Queue.Attach] wraps it.
var ErrUnknownJob = errors.New("unknown job")

// submitWait is how long Submit and Attach wait for a server that is away.
const submitWait = 30 * time.Second

// Submit implements [wproto.Runner], and returns once the job is stored. If the id and attempt are already known, the
// job stands for that one. Items come as an array in the result, and no updates come. If ctx ends, the job is stopped
// as by [wproto.Job.Cancel].
func (q *Queue) Submit(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	data, refused := q.encodeJob(ctx, req)
	if refused != nil {
		return nil, refused
	}
	id := req.ID
	if id == "" {
		id = q.unique()
	}
	w, err := q.await(ctx, id, req.Attempt, q.self)
	if err != nil {
		return nil, err
	}
	if err := w.store(data, req.ID != ""); err != nil {
		defer w.giveUp(err)
		if refusedByServer(err) {
			return nil, peer.Errorf(protocol.CodeUnavailable, "the NATS server refused the job: %v", err)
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

func (q *Queue) encodeJob(ctx context.Context, req wproto.Request) ([]byte, *wproto.Error) {
	if len(req.ID) > longestID {
		return nil, peer.Errorf(protocol.CodeTooLarge, "a job id of %d bytes is over the limit of %d", len(req.ID), longestID)
	}
	if e := cmp.Or(refusal(&req), peer.Check(&req, protocol.Limits{}.OrDefault())); e != nil {
		return nil, e
	}
	h := head{Client: q.self}
	if deadline, ok := ctx.Deadline(); ok {
		h.Deadline = deadline.UnixMilli() + 1
	}
	if req.QueueTimeout > 0 {
		h.StartBy = time.Now().Add(req.QueueTimeout).UnixMilli() + 1
	}
	data := h.encode(new(peer.Message(portable(req))))
	return data, q.checkSize("request", protocol.CodeTooLarge, data)
}

// portable returns the part of a request that is for the consumer's pool.
func portable(r wproto.Request) *wproto.Request {
	return &wproto.Request{
		Method: r.Method, Params: r.Params, Name: r.Name, Tag: r.Tag, Traceparent: r.Traceparent, Attempt: r.Attempt, Timeout: r.Timeout,
	}
}

// store queues the job, unless it is queued already or has been taken.
func (w *waiter) store(data []byte, mayExist bool) error {
	q := w.q
	ctx, cancel := context.WithTimeout(w.ctx, submitWait)
	defer cancel()
	if mayExist {
		if r, err := q.read(ctx, w.key); err != nil || r.revision != 0 {
			w.see(r)
			w.place.Store(anywhere)
			return err
		}
	}
	place, err := q.put(ctx, q.subject("job", w.key), data, 0)
	if errors.Is(err, errConflict) {
		place, err = anywhere, nil
	}
	w.place.Store(place)
	return err
}

// Attach returns the latest attempt of a job that anyone submitted, or [ErrUnknownJob]. ctx bounds only the search.
// Cancelling the job stops it for every caller.
func (q *Queue) Attach(ctx context.Context, id string) (*wproto.Job, error) {
	if id == "" || len(id) > longestID {
		return nil, fmt.Errorf("%w: an id has 1 to %d bytes", ErrUnknownJob, longestID)
	}
	ctx, cancel := context.WithTimeout(ctx, submitWait)
	defer cancel()
	// In this order, since a job leaves the queue only after it has a record.
	queued, err := q.last(ctx, q.jobs, q.subject("job", token(id)+".*"))
	if err != nil {
		return nil, err
	}
	taken, err := q.last(ctx, q.records, q.subject("record", token(id)+".*"))
	if err != nil {
		return nil, err
	}
	var job head
	attempt, place := 0, uint64(anywhere)
	if queued != nil {
		job, _, _ = decodeHead(queued.Data) // only for its client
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
	w, err := q.await(context.Background(), id, attempt, job.Client)
	if err != nil {
		return nil, err
	}
	w.see(r)
	w.place.Store(place)
	return w.Job(), nil
}
