package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/peer"
	"github.com/wproto/wproto/protocol"
)

// delivery is one arrival of a job at a consumer. Errors from acknowledging are ignored: the job comes again, and its
// record says what is left to do.
type delivery struct {
	*consumer
	msg         *nats.Msg
	key, holder string
	asked       time.Time // when it was pulled, at the earliest
	job         head
	record      record // as last seen
	vacated     bool
}

func (d *delivery) handle() {
	defer d.vacate()
	switch err := d.settle(); {
	case err != nil:
		d.cfg.Logger.Warn("leaving a job in the queue", "subject", d.msg.Subject, "error", err)
		_ = d.msg.NakWithDelay(d.cfg.Lease)
	case d.record.final():
		d.outbox.do(func() {
			d.tell(d.job.Client, d.key, d.record)
			_ = d.msg.Ack()
		})
	case !d.record.held():
		_ = d.msg.Nak()
	}
}

// vacate gives back the delivery's room in the pool.
func (d *delivery) vacate() {
	if !d.vacated {
		d.vacated = true
		d.busy.Add(-1)
		nudge(d.freed)
	}
}

// settle takes the job as far as this consumer can.
func (d *delivery) settle() (err error) {
	var body []byte
	if d.job, body, err = decodeHead(d.msg.Data); err != nil {
		return err
	}
	if slots, _ := d.pool.Slots(); slots == 0 || d.pulling.Err() != nil {
		return nil
	}
	if err := d.claim(); err != nil {
		return err
	}
	switch {
	case d.mine():
		return d.conclude(d.run(body))
	case d.record.held():
		return d.outwait()
	case d.record.State == dropped: // may expire from now on
		_, reply, _ := decodeHead(d.record.data)
		h := head{State: finished}
		return d.write(h, append(h.encode(nil), reply...))
	}
	return nil
}

func (d *delivery) mine() bool { return d.record.held() && d.record.Holder == d.holder }

func (d *delivery) write(h head, data []byte) error {
	r, err := d.swap(d.storing, d.key, d.record.revision, h, data)
	if err == nil {
		d.record = r
	}
	return err
}

// claim tries for the job. A claim that it gets is fresh: one that took long, as in a stall, is confirmed first.
func (d *delivery) claim() error {
	if d.forgotten() {
		if err := d.crash("it was delivered before, and is older than the queue's retention"); err != nil || d.record.State != released {
			return err
		}
	}
	for {
		began := time.Now()
		if err := d.renew(); err != nil {
			return err
		}
		if d.mine() && time.Since(d.asked) >= d.cfg.Retention {
			return d.crash("its consumer was held up for longer than the queue's retention, so it may have run elsewhere")
		}
		if stale := d.mine() && time.Since(began) > d.cfg.Lease/2; !stale && d.record.State != released {
			return nil
		}
	}
}

// forgotten reports whether the job could have had an outcome that has since expired.
func (d *delivery) forgotten() bool {
	m, err := d.msg.Metadata()
	return err == nil && m.NumDelivered > 1 && time.Since(m.Timestamp) >= d.cfg.Retention
}

func (d *delivery) renew() error {
	h := head{State: claimed, Holder: d.holder, Lease: d.cfg.Lease.Milliseconds()}
	if d.record.State == stopping {
		h.State = stopping
	}
	return d.write(h, h.encode(nil))
}

func (d *delivery) crash(why string) error {
	e := peer.Errorf(protocol.CodeCrashed, "job crashed: %s", why)
	return d.write(head{State: finished}, d.encodeOutcome(finished, wproto.Outcome{Error: e}))
}

// run runs a claimed job, and keeps the claim alive until the job has stopped.
func (d *delivery) run(body []byte) wproto.Outcome {
	defer d.vacate()
	m, err := decodeBody(body)
	if err != nil {
		return wproto.Outcome{Error: peer.Errorf(protocol.CodeUnavailable, "the stored job cannot be read: %v", err)}
	}
	req := peer.RequestOf(&m)
	switch now, refused := time.Now().UnixMilli(), refusal(&req); {
	case refused != nil:
		return wproto.Outcome{Error: refused}
	case d.record.State == stopping:
		return unstarted(protocol.CodeCancelled, "job cancelled")
	case d.job.StartBy != 0 && now >= d.job.StartBy, d.job.Deadline != 0 && now >= d.job.Deadline:
		return expired()
	}
	if req = *portable(req); d.job.Deadline != 0 {
		if left := max(time.Until(time.UnixMilli(d.job.Deadline)), 1); req.Timeout == 0 || left < req.Timeout {
			req.Timeout = left
		}
	}
	look := make(chan struct{}, 1)
	d.running.Store(d.holder, look)
	defer d.running.Delete(d.holder)
	job, err := d.pool.Submit(context.Background(), req)
	if err != nil {
		return wproto.Outcome{Error: peer.AsError(err, protocol.CodeUnavailable)}
	}
	d.tend(job, job.Done(), look)
	d.tend(job, job.Stopped(), look) // so that a retry cannot overlap it
	outcome, _ := job.Outcome()
	return outcome
}

// beat is the time between a holder's signs of life.
func (d *delivery) beat() time.Duration { return d.cfg.Lease / 5 }

// tend renews the claim until done, and stops the job if that is asked for or the claim is lost.
func (d *delivery) tend(job *wproto.Job, done, look <-chan struct{}) {
	for {
		select {
		case <-done:
			return
		default:
		}
		select {
		case <-done:
			return
		case <-look:
		case <-time.After(d.beat()):
		}
		if !d.mine() {
			continue
		}
		_ = d.msg.InProgress()
		if err := d.renew(); err != nil {
			d.cfg.Logger.Warn("cannot renew a claim", "subject", d.msg.Subject, "error", err)
		} else if !d.mine() || d.record.State == stopping {
			job.Cancel()
		}
	}
}

// conclude turns the claim into the outcome, or gives it up if this pool had no worker for the job.
func (d *delivery) conclude(o wproto.Outcome) error {
	unfit := o.Status() == wproto.Rejected && !errors.Is(o.Error, wproto.ErrTooLarge) && o.Error.Code != protocol.CodeUnavailable
	for d.mine() {
		h := head{State: finished}
		var data []byte
		switch {
		case !unfit:
			data = d.encodeOutcome(finished, o)
		case d.record.State == stopping:
			data = d.encodeOutcome(finished, unstarted(protocol.CodeCancelled, "job cancelled"))
		default:
			h.State = released
			data = h.encode(nil)
		}
		if err := d.write(h, data); err != nil {
			return err
		}
	}
	return nil
}

// outwait records a crash if another's claim stays as it is for a whole lease. A redelivery alone proves nothing, and
// neither does time during which the server was away.
func (d *delivery) outwait() error {
	d.vacate()
	lease := time.Duration(d.record.Lease) * time.Millisecond
	since, reconnects := time.Now(), d.nc.Stats().Reconnects
	for time.Since(since) < lease {
		_ = d.msg.InProgress()
		if !sleep(d.pulling, d.beat()) {
			return nil
		}
		r, err := d.read(d.pulling, d.key)
		if err != nil || r.revision != d.record.revision {
			d.record = r
			return err
		}
		if n := d.nc.Stats().Reconnects; n != reconnects {
			since, reconnects = time.Now(), n
		}
	}
	return d.crash("its machine was silent for " + lease.String())
}
