package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// What the server's answers prove. An acknowledged write is committed. A read or a conflict shows only committed
// messages, but not always the newest: a leader that has been replaced goes on answering until it learns of that. So a
// message that was read can be trusted to have existed, and a record's absence has to be confirmed by a write.
// A job's absence cannot be, so a waiter believes it only at the second look.

const (
	replyWait = 2 * time.Second        // for one answer from the server
	pause     = 100 * time.Millisecond // between tries
)

var (
	// errConflict says that a subject's last message was not the expected one. An earlier try of the same write may be why.
	errConflict = errors.New("the record has changed")
	// errUnsure marks a failed write of which some try got no answer, and may yet be committed.
	errUnsure = errors.New("the server did not confirm the write")
	errBehind = errors.New("a replica is behind its leader")
)

// record is the state of one try. The zero record is absent.
type record struct {
	head
	revision uint64
	data     []byte
}

// persist is repeat for a request to the JetStream API, which takes its time limit from a context.
func (q *Queue) persist(ctx context.Context, request func(context.Context) error) error {
	return q.repeat(ctx, func() error { return q.ask(request) })
}

// ask makes one request to the JetStream API.
func (q *Queue) ask(request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), replyWait)
	defer cancel()
	earlier := q.nc.LastError()
	return q.explain(request(ctx), earlier, jetstream.DefaultAPIPrefix)
}

// explain turns a timeout into its cause, if the server has denied a subject that starts with prefix. The server
// reports that to the connection, and leaves the request unanswered. earlier is what it had reported before the request.
func (q *Queue) explain(err, earlier error, prefix string) error {
	if !timedOut(err) {
		return err
	}
	last := q.nc.LastError()
	if !errors.Is(last, earlier) && errors.Is(last, nats.ErrPermissionViolation) && strings.Contains(last.Error(), `"`+prefix) {
		return last
	}
	return err
}

// repeat repeats a request that gets no definite answer, until replyWait after ctx has ended.
func (q *Queue) repeat(ctx context.Context, request func() error) error {
	var ended time.Time
	for {
		err := request()
		switch {
		case err == nil, q.nc.IsClosed():
			return err
		case missing(err):
			q.restore()
		case refused(err):
			return err
		}
		switch {
		case ctx.Err() == nil:
		case ended.IsZero():
			ended = time.Now()
		case time.Since(ended) > replyWait:
			return err
		}
		q.cfg.Logger.Debug("trying the server again", "error", err)
		time.Sleep(pause)
	}
}

// put stores data if the subject's last message is the given revision, and returns the new one once it is committed.
func (q *Queue) put(ctx context.Context, subject string, data []byte, revision uint64, opts ...jetstream.PublishOpt) (stored uint64, err error) {
	opts = append(opts, jetstream.WithExpectLastSequencePerSubject(revision))
	unsure := false
	err = q.repeat(ctx, func() (err error) {
		stored, err = q.publish(subject, data, opts...)
		unsure = unsure || err != nil && !refused(err) && !missing(err)
		return err
	})
	if err != nil && unsure {
		err = fmt.Errorf("%w: %w", errUnsure, err)
	}
	return stored, err
}

// publish makes one try at a write.
func (q *Queue) publish(subject string, data []byte, opts ...jetstream.PublishOpt) (uint64, error) {
	var answer jetstream.PubAckFuture
	var err error
	earlier := q.nc.LastError()
	q.outbox.do(func() { answer, err = q.js.PublishAsync(subject, data, opts...) })
	if err != nil {
		return 0, err
	}
	select {
	case ack := <-answer.Ok():
		return ack.Sequence, nil
	case err = <-answer.Err(): // within replyWait
	}
	if hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence) {
		return 0, errConflict
	}
	return 0, q.explain(err, earlier, strings.TrimSuffix(subject, keyIn(subject)))
}

// probe makes one try at a write that is committed only if the records that key matches end at the given revision.
// Success proves that they do, and that a holder could have written: a probe is larger than a claim or a short error.
func (q *Queue) probe(key string, revision uint64) error {
	_, err := q.publish(q.subject("record", probeKey), make([]byte, headerRoom),
		jetstream.WithExpectLastSequenceForSubject(revision, q.subject("record", key)))
	return err
}

// confirm reports whether a revision that was read is the newest. Where no probe can be written, it believes the read.
func (q *Queue) confirm(ctx context.Context, key string, revision uint64) (bool, error) {
	if q.records.CachedInfo().Config.Replicas <= 1 {
		return true, nil
	}
	err := q.repeat(ctx, func() error { return q.probe(key, revision) })
	switch {
	case errors.Is(err, errConflict):
		return false, nil
	case err == nil, refused(err):
		return true, nil
	}
	return false, err
}

// last returns the last message on a subject, or nil if the stream's leader has none.
func (q *Queue) last(ctx context.Context, s jetstream.Stream, subject string) (m *jetstream.RawStreamMsg, err error) {
	err = q.persist(ctx, func(ctx context.Context) (err error) {
		m, err = s.GetLastMsgForSubject(ctx, subject)
		if !errors.Is(err, jetstream.ErrMsgNotFound) {
			return err
		}
		if cfg := s.CachedInfo().Config; !cfg.AllowDirect || cfg.Replicas <= 1 {
			return nil
		}
		info, err := s.Info(ctx, jetstream.WithSubjectFilter(subject))
		if err == nil && len(info.State.Subjects) > 0 {
			return errBehind
		}
		return err
	})
	return m, err
}

func (q *Queue) read(ctx context.Context, key string) (record, error) {
	m, err := q.last(ctx, q.records, q.subject("record", key))
	if m == nil {
		return record{}, err
	}
	return recordOf(m)
}

func recordOf(m *jetstream.RawStreamMsg) (record, error) {
	h, _, err := decodeHead(m.Data)
	return record{h, m.Sequence, m.Data}, err
}

// find returns the last job and the last record that key matches. If both are nil, the queue knows no such job.
func (q *Queue) find(ctx context.Context, key string) (queued, taken *jetstream.RawStreamMsg, err error) {
	for confirmed := false; ; {
		// In this order, since a job leaves the queue only after it has a record.
		queued, err = q.last(ctx, q.jobs, q.subject("job", key))
		if err != nil {
			return nil, nil, err
		}
		taken, err = q.last(ctx, q.records, q.subject("record", key))
		if err != nil || queued != nil || taken != nil || confirmed {
			return queued, taken, err
		}
		confirmed, err = q.confirm(ctx, key, 0)
		if err != nil {
			return nil, nil, err
		}
		if !confirmed && !sleep(ctx, pause) {
			return nil, nil, ctx.Err()
		}
	}
}

// swap replaces the given revision of a record, and returns what is there afterwards, whoever wrote it. That is never
// the given revision, and is an older one or none only if the record has expired or the server has lost it.
func (q *Queue) swap(ctx context.Context, key string, revision uint64, h head, data []byte) (record, error) {
	var opts []jetstream.PublishOpt
	if h.State == finished {
		opts = append(opts, jetstream.WithMsgTTL(q.cfg.Retention))
	}
	for {
		stored, failure := q.put(ctx, q.subject("record", key), data, revision, opts...)
		if !refused(failure) {
			return record{h, stored, data}, failure
		}
		// A full server refuses before it compares, so any refusal can hide a change.
		r, err := q.read(ctx, key)
		if err != nil || r.revision > revision {
			return r, err
		}
		if r.revision < revision {
			lost, err := q.confirm(ctx, key, r.revision)
			if lost || err != nil {
				return r, err
			}
		}
		if !errors.Is(failure, errConflict) || !sleep(ctx, pause) {
			return record{}, failure
		}
	}
}

// tell sends a client the outcome that has been stored. If that is lost, the client's sweep finds it.
func (q *Queue) tell(client, key string, r record) {
	if validName.MatchString(client) {
		_ = q.nc.Publish(q.subject("done", client+"."+key), r.data)
	}
}
