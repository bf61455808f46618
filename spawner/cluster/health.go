package cluster

import (
	"fmt"
	"sync"
	"time"

	"github.com/wproto/wproto"
)

const (
	deathsAllowed = 5 // in a row, before a consumer backs off
	firstBackoff  = 100 * time.Millisecond
	lastBackoff   = 30 * time.Second
)

// health keeps a consumer whose workers die on every job from emptying the queue. It is safe for concurrent use.
type health struct {
	mu      sync.Mutex
	deaths  int           // of workers, since one last answered a job
	last    *wproto.Error // the latest death
	diedAt  time.Time
	next    time.Time // while it backs off, when it may take a job
	refusal error     // of the latest write, if the server refused it
}

// ended takes note of what a pool made of a job. It reports whether the consumer now backs off.
func (h *health) ended(o wproto.Outcome, now time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch status := o.Status(); {
	case status == wproto.Completed, status == wproto.Failed:
		h.deaths, h.last = 0, nil
		return false
	case status != wproto.Crashed && !killsItsReader(o.Error):
		return false
	case h.last != nil && h.last.PID != 0 && h.last.PID == o.Error.PID: // one death can end many jobs
		return false
	}
	h.deaths++
	h.last, h.diedAt = o.Error, now
	h.next = now.Add(h.backoffLocked())
	return h.deaths >= deathsAllowed
}

func (h *health) backoffLocked() time.Duration {
	return min(firstBackoff<<min(max(h.deaths-deathsAllowed, 0), 16), lastBackoff)
}

// allow returns how many jobs to take, given the room for them: while it backs off, one now and then.
func (h *health) allow(room int, now time.Time) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.deaths < deathsAllowed:
		return room
	case now.Before(h.next):
		return 0
	}
	return min(room, 1)
}

// took takes note of a job's arrival.
func (h *health) took(now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.deaths >= deathsAllowed {
		h.next = now.Add(h.backoffLocked())
	}
}

// wrote takes note of a write's refusal, or with nil of its success. It reports whether that is news.
func (h *health) wrote(refusal error) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	news := (h.refusal == nil) != (refusal == nil)
	h.refusal = refusal
	return news
}

// err returns why the consumer is unhealthy, or nil. Deaths lapse, since an empty queue has no job to disprove them.
func (h *health) err(now time.Time) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.refusal != nil:
		return fmt.Errorf("the NATS server refuses claims and outcomes: %w", h.refusal)
	case h.deaths >= deathsAllowed && now.Sub(h.diedAt) < 2*lastBackoff:
		return fmt.Errorf("%d workers in a row have died on their jobs; the last: %w", h.deaths, h.last)
	}
	return nil
}

// Health returns why a call of [Queue.Consume] is holding back from jobs, or nil: its workers die on one job after
// another, or the server has no room for its writes. It recovers by itself once the cause is gone.
func (q *Queue) Health() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for c := range q.consumers {
		if err := c.health.err(time.Now()); err != nil {
			return err
		}
	}
	return nil
}
