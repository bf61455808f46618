package cluster

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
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
	err := d.settle()
	switch {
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
func (d *delivery) settle() error {
	job, body, unreadable := decodeJob(d.msg.Data)
	if errors.Is(unreadable, errVersion) { // it is for a newer consumer
		return unreadable
	}
	d.job = job
	if slots, _ := d.pool.Slots(); slots == 0 || d.pulling.Err() != nil {
		d.decline()
		return nil
	}
	err := d.insist(d.pulling, d.claim)
	switch {
	case err != nil:
	case d.mine() && unreadable != nil:
		err = d.conclude(unreadableJob(unreadable), false)
	case d.mine():
		err = d.conclude(d.run(body))
	case d.record.held():
		err = d.outwait()
	}
	if err != nil || d.record.State != dropped {
		return err
	}
	_, reply, _ := decodeHead(d.record.data)
	h := d.head(finished) // which may expire
	return d.write(h, append(h.encode(nil), reply...))
}

func (d *delivery) mine() bool { return d.record.held() && d.record.Holder == d.holder }

// head begins the job's next record.
func (d *delivery) head(state string) head {
	return head{State: state, Digest: cmp.Or(d.record.Digest, d.job.Digest)}
}

func (d *delivery) write(h head, data []byte) error {
	r, err := d.swap(d.storing, d.key, d.record.revision, h, data)
	if err == nil {
		d.record = r
	}
	return err
}

// insist repeats a step for as long as the server refuses its writes, as a full one does, or until ctx ends. The job
// keeps its room in the pool meanwhile, so the consumer stops taking others.
func (d *delivery) insist(ctx context.Context, step func() error) error {
	for {
		err := step()
		if !refused(err) {
			d.health.wrote(nil)
			return err
		}
		if d.health.wrote(err) {
			d.cfg.Logger.Error("the NATS server refuses claims and outcomes; jobs wait until it takes them", "error", err)
		}
		_ = d.msg.InProgress()
		if !sleep(ctx, min(d.beat(), replyWait)) {
			return err
		}
	}
}

// decline leaves a job that this consumer will not claim. If this is its first delivery it has certainly never run,
// and a record says so, or the next consumer could take an old job for one whose outcome has expired.
func (d *delivery) decline() {
	m, err := d.msg.Metadata()
	if err != nil || m.NumDelivered > 1 || time.Since(d.asked) >= d.cfg.Retention {
		return
	}
	h := d.head(released)
	_, _ = d.publish(d.subject("record", d.key), h.encode(nil), jetstream.WithExpectLastSequencePerSubject(0)) // one try, since a drain is waiting
}

// claim tries for the job. A claim that it gets is fresh: one that took long, as in a stall, is confirmed first.
func (d *delivery) claim() error {
	why, err := d.forgotten()
	if err != nil {
		return err
	}
	if why != "" {
		err := d.crash(why)
		if err != nil || d.record.State != released {
			return err
		}
	}
	for {
		began := time.Now()
		err := d.renew()
		if err != nil {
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

// forgotten says why a job that has no record may have run all the same, or returns "".
func (d *delivery) forgotten() (why string, _ error) {
	m, unreadable := d.msg.Metadata()
	if d.record.revision != 0 || unreadable != nil || m.NumDelivered == 1 {
		return "", nil
	}
	if time.Since(m.Timestamp) >= d.cfg.Retention {
		return "it was delivered before, and is older than the queue's retention", nil
	}
	err := d.persist(d.pulling, func(ctx context.Context) error {
		info, err := d.records.Info(ctx)
		if err == nil && info.Created.After(m.Timestamp) {
			why = "it was delivered before the NATS server lost the queue's records"
		}
		return err
	})
	return why, err
}

func (d *delivery) renew() error {
	h := d.head(claimed)
	h.Holder, h.Lease = d.holder, d.cfg.Lease.Milliseconds()
	if d.record.State == stopping {
		h.State = stopping
	}
	return d.write(h, h.encode(nil))
}

func (d *delivery) crash(why string) error {
	return d.finish(wproto.Outcome{Error: wire.Errorf(protocol.CodeCrashed, "job crashed: %s", why)})
}

// finish stores an outcome. If the server has no room for it, a short error that says so takes its place.
func (d *delivery) finish(o wproto.Outcome) error {
	h := d.head(finished)
	data := d.encodeOutcome(h, o)
	err := d.write(h, data)
	if !refused(err) || len(data) < headerRoom/2 {
		return err
	}
	e := wire.Errorf(protocol.CodeResultTooLarge, "result of %d bytes was refused by the NATS server: %v", len(data), err)
	return d.write(h, d.encodeOutcome(h, shortened(o, e)))
}

func unreadableJob(err error) wproto.Outcome {
	return wproto.Outcome{Error: wire.Errorf(protocol.CodeUnavailable, "the stored job cannot be read: %v", err)}
}

// run runs a claimed job, and keeps the claim alive until the job has stopped. With giveBack, the outcome says only
// that this pool had no worker, and the job is for another.
func (d *delivery) run(body []byte) (o wproto.Outcome, giveBack bool) {
	defer d.vacate()
	m, err := wire.Load(body)
	if err != nil {
		return unreadableJob(err), false
	}
	req := m.Request()
	switch now, refused := time.Now().UnixMilli(), refusal(&req); {
	case refused != nil:
		return wproto.Outcome{Error: refused}, false
	case d.record.State == stopping:
		return unstarted(protocol.CodeCancelled, "job cancelled"), false
	case d.job.StartBy != 0 && now >= d.job.StartBy, d.job.Deadline != 0 && now >= d.job.Deadline:
		return expired(), false
	}
	req = *portable(req)
	if d.job.Deadline != 0 {
		if left := max(time.Until(time.UnixMilli(d.job.Deadline)), 1); req.Timeout == 0 || left < req.Timeout {
			req.Timeout = left
		}
	}
	look := make(chan struct{}, 1)
	d.running.Store(d.holder, look)
	defer d.running.Delete(d.holder)
	job, err := d.pool.Submit(context.Background(), req)
	if err != nil {
		e := wire.AsError(err, protocol.CodeUnavailable)
		return wproto.Outcome{Error: e}, noWorker(e)
	}
	d.tend(job, job.Done(), look)
	d.tend(job, job.Stopped(), look) // so that a retry cannot overlap it
	o, _ = job.Outcome()
	if d.unserved(job, o.Error) {
		return o, true
	}
	if d.health.ended(o, time.Now()) {
		d.cfg.Logger.Error("workers die on one job after another; taking only a job now and then", "error", o.Error)
	}
	return o, false
}

// unserved reports whether a job ended with e only because the pool had no worker. It can then go back to the queue as
// often as that happens, since such a pool takes no more jobs. A handler can answer with any code, and a start-up error
// can be marked permanent, so e alone does not tell.
func (d *delivery) unserved(job *wproto.Job, e *wproto.Error) bool {
	if e == nil || !noWorker(e) || !job.Times().Started.IsZero() {
		return false
	}
	_, unable := d.pool.Slots()
	return unable != nil || !e.Permanent
}

// noWorker reports whether a pool turned a job away because it is closed, or its workers cannot start.
func noWorker(e *wproto.Error) bool {
	return e.Code == protocol.CodeNoWorker || e.Code == protocol.CodeClosed
}

// killsItsReader reports whether a pool turned a job away because workers died as they read it.
func killsItsReader(e *wproto.Error) bool { return e.Code == protocol.CodeNoWorker && e.Permanent }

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
		err := d.renew()
		if err != nil {
			d.cfg.Logger.Warn("cannot renew a claim", "subject", d.msg.Subject, "error", err)
		} else if !d.mine() || d.record.State == stopping {
			job.Cancel()
		}
	}
}

// conclude turns the claim into the outcome, or with giveBack gives it up.
func (d *delivery) conclude(o wproto.Outcome, giveBack bool) error {
	return d.insist(d.storing, func() (err error) {
		for err == nil && d.mine() {
			switch {
			case !giveBack:
				err = d.finish(o)
			case d.record.State == stopping:
				err = d.finish(unstarted(protocol.CodeCancelled, "job cancelled"))
			default:
				h := d.head(released)
				err = d.write(h, h.encode(nil))
			}
		}
		return err
	})
}

// outwait records a crash if another's claim stays as it is for a whole lease, during all of which it could have been
// renewed. Probes show that: one that fails or is slow, or a lost connection, starts the count again.
func (d *delivery) outwait() error {
	d.vacate()
	lease := time.Duration(d.record.Lease) * time.Millisecond
	limit := lease + replyWait + pause // a renewal that a server lost is sent again only after this
	since, reconnects := time.Now(), d.nc.Stats().Reconnects
	for time.Since(since) < limit {
		_ = d.msg.InProgress()
		if !sleep(d.pulling, max(min(d.beat(), lease/5), time.Millisecond)) {
			return nil
		}
		began := time.Now()
		err := d.probe(d.key, d.record.revision)
		if err != nil {
			r, err := d.read(d.pulling, d.key)
			if err != nil || r.revision != d.record.revision {
				d.record = r
				return err
			}
		}
		n := d.nc.Stats().Reconnects
		if err != nil || n != reconnects || time.Since(began) > max(lease/5, replyWait/4) {
			since, reconnects = time.Now(), n
		}
	}
	return d.crash("its machine was silent for " + lease.String())
}
