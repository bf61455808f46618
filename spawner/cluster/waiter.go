package cluster

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/peer"
	"github.com/wproto/wproto/protocol"
)

const (
	sweepEvery = 250 * time.Millisecond
	anywhere   = 1 // the place of a job that may have left the queue
)

// waiter is a client's side of one try.
type waiter struct {
	wproto.Driver
	q      *Queue
	ctx    context.Context
	key    string
	client string        // that submitted it
	place  atomic.Uint64 // its sequence in the queue; 0 until it is stored
	due    time.Time     // when the sweep may next read its record
}

func (q *Queue) await(ctx context.Context, id string, attempt int, client string) (*waiter, error) {
	now := time.Now()
	w := &waiter{q: q, ctx: ctx, key: keyOf(id, attempt), client: client, due: now.Add(sweepEvery)}
	w.Init(0, now, w)
	w.SetID(id)
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return nil, peer.Errorf(protocol.CodeClosed, "the queue is closed")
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
	if rest := slices.DeleteFunc(q.waiting[w.key], func(other *waiter) bool { return other == w }); len(rest) > 0 {
		q.waiting[w.key] = rest
	} else {
		delete(q.waiting, w.key)
	}
	q.mu.Unlock()
	w.Finish(o, time.Now())
}

// giveUp ends the wait, but not the job.
func (w *waiter) giveUp(why error) {
	e := peer.Errorf(protocol.CodeCancelled, "stopped waiting for job %q, which may still run: %v", w.Job().ID(), why)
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
	var reply protocol.Message
	_, body, err := decodeHead(data)
	if err == nil {
		reply, err = decodeBody(body)
	}
	if err != nil {
		w.giveUp(err)
		return
	}
	w.finish(wproto.OutcomeOf(reply))
}

func (q *Queue) noticed(m *nats.Msg) {
	q.mu.Lock()
	waiters := slices.Clone(q.waiting[keyIn(m.Subject)])
	q.mu.Unlock()
	for _, w := range waiters {
		w.conclude(m.Data)
	}
}

// sweep finds the outcomes whose notices were lost, or went to another client. It leaves aside the jobs that no
// consumer has reached, and reads a job's record less often as the job gets older.
func (q *Queue) sweep() {
	for sleep(q.life, sweepEvery) {
		now := time.Now()
		due := slices.DeleteFunc(q.waiters(), func(w *waiter) bool { return w.place.Load() == 0 || w.due.After(now) })
		if len(due) == 0 {
			continue
		}
		reached := q.reached()
		var reads errgroup.Group
		reads.SetLimit(32)
		for _, w := range due {
			if q.nc.IsClosed() {
				w.giveUp(nats.ErrConnectionClosed)
			} else if w.place.Load() <= reached && q.life.Err() == nil {
				w.due = now.Add(min(now.Sub(w.Job().Times().Submitted)/8, 2*time.Second))
				reads.Go(w.refresh)
			}
		}
		if err := reads.Wait(); err != nil {
			q.cfg.Logger.Warn("cannot read a job's record", "error", err)
		}
	}
}

// reached returns the place of the last job that is known to have gone to a consumer.
func (q *Queue) reached() uint64 {
	ctx, cancel := context.WithTimeout(q.life, replyWait)
	defer cancel()
	c, err := q.jobs.Consumer(ctx, durable)
	if err != nil {
		return anywhere
	}
	return max(c.CachedInfo().Delivered.Stream, anywhere)
}

func (w *waiter) refresh() error {
	q := w.q
	left := false
	if time.Since(w.Job().Times().Submitted) >= q.cfg.Retention {
		// Asked first, since a job leaves the queue only after it has a record.
		queued, err := q.last(q.life, q.jobs, q.subject("job", w.key))
		left = queued == nil && err == nil
	}
	r, err := q.read(q.life, w.key)
	switch w.see(r); {
	case errors.Is(err, errVersion):
		w.giveUp(err)
	case left && err == nil && r.revision == 0:
		e := peer.Errorf(protocol.CodeCrashed, "job %q has ended, but its outcome was kept for only %v, and was not read in time",
			w.Job().ID(), q.cfg.Retention)
		e.Permanent = true
		w.finish(wproto.Outcome{Error: e})
	}
	return err
}

// Cancel implements wproto.Controller.
func (w *waiter) Cancel() { w.stop(unstarted(protocol.CodeCancelled, "job cancelled"), true) }

// Signal implements wproto.Controller.
func (*waiter) Signal(syscall.Signal) error { return wproto.ErrShared }

// Assist implements wproto.Controller.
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
		var r record
		var err error
		for err == nil && !r.final() && r.State != stopping && (evenHeld || !r.held()) {
			if h := r.head; r.held() {
				h.State = stopping
				r, err = q.swap(q.life, w.key, r.revision, h, h.encode(nil))
			} else {
				r, err = q.swap(q.life, w.key, r.revision, head{State: dropped}, q.encodeOutcome(dropped, o))
			}
		}
		switch {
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

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
