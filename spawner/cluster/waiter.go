package cluster

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/runner"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

const anywhere = 1 // the place of a job that may have left the queue

// waiter is a client's side of one try.
type waiter struct {
	runner.Driver
	q      *Queue
	ctx    context.Context
	key    string
	client string        // that submitted it
	digest string        // of its method and params, if known
	place  atomic.Uint64 // its sequence in the queue; 0 until it is stored

	// Only the sweep uses the rest.
	due       time.Time // when it may next read the record
	missed    bool      // it last found no trace of the job
	revision  uint64    // of the record that it last read
	unchanged time.Time // since when that has stood
}

func (q *Queue) await(ctx context.Context, id string, attempt int, job head) (*waiter, error) {
	now := time.Now()
	w := &waiter{q: q, ctx: ctx, key: keyOf(id, attempt), client: job.Client, digest: job.Digest, due: now.Add(sweepEvery)}
	w.Init(0, now, w)
	w.SetName(id)
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return nil, wire.Errorf(protocol.CodeClosed, "the queue is closed")
	}
	q.waiting[w.key] = append(q.waiting[w.key], w)
	return w, nil
}

func (q *Queue) waiters() (all []*waiter) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, some := range q.waiting {
		all = append(all, some...)
	}
	return all
}

func (w *waiter) finish(o wproto.Outcome) {
	q := w.q
	q.mu.Lock()
	rest := slices.DeleteFunc(q.waiting[w.key], func(other *waiter) bool { return other == w })
	if len(rest) > 0 {
		q.waiting[w.key] = rest
	} else {
		delete(q.waiting, w.key)
	}
	q.mu.Unlock()
	w.Finish(o, time.Now())
}

// giveUp ends the wait, but not the job.
func (w *waiter) giveUp(why error) {
	e := wire.Errorf(protocol.CodeCancelled, "stopped waiting for job %q, which may still run: %v", w.Job().ID(), why)
	e.Permanent = true
	w.finish(wproto.Outcome{Error: e})
}

// see brings the job up to date with its record.
func (w *waiter) see(r record) {
	switch {
	case r.final():
		w.conclude(r.data)
	case r.held() && w.Job().Status() == wproto.Pending:
		w.Start(0, time.Now())
	case r.State == released:
		w.Unstart()
	}
}

func (w *waiter) conclude(data []byte) {
	var reply wire.Message
	h, body, err := decodeHead(data)
	if e := w.clash(h); e != nil {
		w.finish(wproto.Outcome{Error: e})
		return
	}
	if err == nil {
		reply, err = wire.Load(body)
	}
	if err != nil {
		w.giveUp(err)
		return
	}
	w.finish(reply.Outcome())
}

func (q *Queue) noticed(m *nats.Msg) {
	q.mu.Lock()
	waiters := slices.Clone(q.waiting[keyIn(m.Subject)])
	q.mu.Unlock()
	for _, w := range waiters {
		w.conclude(m.Data)
	}
}

// clash returns the refusal for a waiter whose id belongs to the job of h, if that is known to be another, or else nil.
func (w *waiter) clash(h head) *wproto.Error {
	if w.digest == "" || h.Digest == "" || w.digest == h.Digest {
		return nil
	}
	e := wire.Errorf(protocol.CodeUnavailable, "the id %q belongs to a job with another method or other params", w.Job().ID())
	e.Permanent = true
	return e
}

// Withdraw cancels the jobs that this Queue waits for and that no consumer has taken, and returns at once. Those that
// have been taken go on.
func (q *Queue) Withdraw() {
	for _, w := range q.waiters() {
		w.stop(unstarted(protocol.CodeCancelled, "job cancelled"), false)
	}
}

// Cancel implements job.Controller.
func (w *waiter) Cancel() { w.stop(unstarted(protocol.CodeCancelled, "job cancelled"), true) }

// Signal implements job.Controller.
func (*waiter) Signal(syscall.Signal) error { return wproto.ErrShared }

// Assist implements job.Controller.
func (*waiter) Assist() {}

// abandon stops a job whose context has ended. A holder keeps the deadline itself.
func (w *waiter) abandon() {
	if errors.Is(w.ctx.Err(), context.DeadlineExceeded) {
		w.stop(expired(), false)
	} else {
		w.Cancel()
	}
}

// stop gives a job that nobody holds the outcome o. With evenHeld, it has a holder stop the job.
func (w *waiter) stop(o wproto.Outcome, evenHeld bool) {
	q := w.q
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed || !slices.Contains(q.waiting[w.key], w) {
		return
	}
	q.work.Go(func() {
		r, err := w.storeStop(o, evenHeld)
		switch {
		case errors.Is(err, wproto.ErrRejected):
			w.finish(wproto.Outcome{Error: wire.AsError(err, protocol.CodeUnavailable)})
		case err != nil:
			q.cfg.Logger.Error("cannot store a cancellation", "job", w.Job().ID(), "error", err)
			w.giveUp(err)
		case r.final():
			w.see(r)
			q.tell(w.client, w.key, r)
		case r.State == stopping && validName.MatchString(r.Holder):
			_ = q.nc.Publish(q.subject("stop", r.Holder), nil) // or else it learns when it renews its claim
		}
	})
}

// storeStop makes the writes for stop, and returns the record as it is then. It leaves another job of the same id alone.
func (w *waiter) storeStop(o wproto.Outcome, evenHeld bool) (r record, err error) {
	q := w.q
	place := w.place.Load()
	if place == 0 { // its submission was cut short
		place, err = w.locate(q.life)
	}
	for err == nil && !r.final() && r.State != stopping && (evenHeld || !r.held()) {
		if e := w.clash(r.head); e != nil {
			return r, e
		}
		if h := r.head; r.held() {
			h.State = stopping
			r, err = q.swap(q.life, w.key, r.revision, h, h.encode(nil))
		} else {
			h = head{State: dropped, Digest: w.digest}
			r, err = q.swap(q.life, w.key, r.revision, h, q.encodeOutcome(h, o))
		}
	}
	if err == nil && place == 0 && r.State == dropped {
		// The record lasts until a consumer gets its job, which may never arrive. An empty one stands in for it.
		_, _ = q.put(q.life, q.subject("job", w.key), head{Digest: w.digest}.encode(nil), 0)
	}
	return r, err
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
