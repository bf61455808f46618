package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

const sweepEvery = 250 * time.Millisecond

// sweep finds the outcomes whose notices were lost, or went to another client. It leaves aside the jobs that no
// consumer has reached, and reads a job's record less often as the job gets older. created is when the stream of jobs
// was made: a place in one stream means nothing in its replacement.
func (q *Queue) sweep(created time.Time) {
	for sleep(q.life, sweepEvery) {
		now := time.Now()
		due := slices.DeleteFunc(q.waiters(), func(w *waiter) bool { return w.place.Load() == 0 || w.due.After(now) })
		if len(due) == 0 {
			continue
		}
		reached := q.reached()
		if latest := q.jobs.CachedInfo().Created; !latest.Equal(created) {
			created = latest
			q.forgetPlaces()
		}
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
		err := reads.Wait()
		if err != nil {
			q.cfg.Logger.Warn("cannot read a job's record", "error", err)
		}
	}
}

func (q *Queue) forgetPlaces() {
	for _, w := range q.waiters() {
		if w.place.Load() != 0 {
			w.place.Store(anywhere)
		}
	}
}

// reached returns the place of the last job that is known to have gone to a consumer, or to have left the queue.
func (q *Queue) reached() uint64 {
	reached := uint64(anywhere)
	info, err := q.info(q.jobs)
	if missing(err) {
		q.restore()
	}
	if err != nil {
		return reached
	}
	if first := info.State.FirstSeq; first > reached {
		reached = first - 1
	}
	_ = q.ask(func(ctx context.Context) error { // there is none until the first consumer starts
		c, err := q.jobs.Consumer(ctx, durable)
		if err == nil {
			reached = max(reached, c.CachedInfo().Delivered.Stream)
		}
		return err
	})
	return reached
}

// refresh brings a job up to date with its record. A job of which two sweeps in a row find no trace has crashed.
func (w *waiter) refresh() error {
	q := w.q
	missedBefore := w.missed
	w.missed = false
	r, err := q.read(q.life, w.key)
	if err == nil && r.revision != 0 {
		w.see(r)
		return w.endIfStranded(r)
	}
	var place uint64
	if err == nil {
		place, err = w.locate(q.life)
	}
	switch {
	case errors.Is(err, wproto.ErrRejected):
		w.finish(wproto.Outcome{Error: wire.AsError(err, protocol.CodeUnavailable)})
	case errors.Is(err, errVersion):
		w.giveUp(err)
	case err != nil:
		return err
	case place != 0:
		w.place.Store(place)
	case missedBefore:
		w.finish(wproto.Outcome{Error: w.lost()})
	default:
		w.missed = true
	}
	return nil
}

// endIfStranded gives an outcome to a job whose record no one will take further: it has stood for longer than a claim
// may, and the job that would bring a consumer to it has been lost.
func (w *waiter) endIfStranded(r record) error {
	q := w.q
	if r.revision != w.revision {
		w.revision, w.unchanged = r.revision, time.Now()
	}
	if r.final() || time.Since(w.unchanged) < time.Duration(r.Lease)*time.Millisecond+2*replyWait {
		return nil
	}
	w.unchanged = time.Now()
	queued, err := q.last(q.life, q.jobs, q.subject("job", w.key))
	if err != nil || queued != nil {
		return err
	}
	h := head{State: finished, Digest: r.Digest}
	r, err = q.swap(q.life, w.key, r.revision, h, q.encodeOutcome(h, wproto.Outcome{Error: w.lost()}))
	if err == nil {
		w.see(r)
	}
	return err
}

// lost returns the error for a job that has left the queue and has no outcome. It may have run, so it is not retried.
func (w *waiter) lost() *wproto.Error {
	id, retention := w.Job().ID(), w.q.cfg.Retention
	e := wire.Errorf(protocol.CodeCrashed, "the NATS server no longer has job %q: its store was lost or purged", id)
	if time.Since(w.Job().Times().Submitted) >= retention {
		e = wire.Errorf(protocol.CodeCrashed, "job %q has left the queue, and its outcome, which is kept for only %v, was not read in time", id, retention)
	}
	e.Permanent = true
	return e
}
