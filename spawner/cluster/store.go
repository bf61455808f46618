package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	replyWait = 2 * time.Second        // for one answer from the server
	pause     = 100 * time.Millisecond // between tries
)

// errConflict says that a subject's last message was not the expected one. An earlier try of the same write may be why.
var errConflict = errors.New("the record has changed")

// record is the state of one try. The zero record is absent.
type record struct {
	head
	revision uint64
	data     []byte
}

// persist is repeat for a request that takes its time limit from a context.
func (q *Queue) persist(ctx context.Context, request func(context.Context) error) error {
	return q.repeat(ctx, func() error {
		try, cancel := context.WithTimeout(context.Background(), replyWait)
		defer cancel()
		return request(try)
	})
}

// repeat repeats a request that gets no definite answer, until replyWait after ctx has ended.
func (q *Queue) repeat(ctx context.Context, request func() error) error {
	var ended time.Time
	for {
		err := request()
		switch {
		case err == nil, refusedByServer(err), q.nc.IsClosed():
			return err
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

// refusedByServer reports whether err is a definite no.
func refusedByServer(err error) bool {
	api, answered := errors.AsType[*jetstream.APIError](err)
	return answered && api.Code < 500 || errors.Is(err, nats.ErrMaxPayload)
}

// put stores data if the subject's last message is the given revision, and returns the new one.
func (q *Queue) put(ctx context.Context, subject string, data []byte, revision uint64, opts ...jetstream.PublishOpt) (stored uint64, err error) {
	const inFlight = 10164 // a replicated stream's word for a conflict
	opts = append(opts, jetstream.WithExpectLastSequencePerSubject(revision))
	err = q.repeat(ctx, func() error {
		var answer jetstream.PubAckFuture
		var err error
		if q.outbox.do(func() { answer, err = q.js.PublishAsync(subject, data, opts...) }); err != nil {
			return err
		}
		select {
		case ack := <-answer.Ok():
			stored = ack.Sequence
			return nil
		case err := <-answer.Err(): // within replyWait
			return err
		}
	})
	if api, ok := errors.AsType[*jetstream.APIError](err); ok && (api.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence || api.ErrorCode == inFlight) {
		err = errConflict
	}
	return stored, err
}

// last returns the last message on a subject, or nil.
func (q *Queue) last(ctx context.Context, s jetstream.Stream, subject string) (m *jetstream.RawStreamMsg, err error) {
	err = q.persist(ctx, func(ctx context.Context) (err error) {
		m, err = s.GetLastMsgForSubject(ctx, subject)
		return err
	})
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return m, err
}

func (q *Queue) read(ctx context.Context, key string) (record, error) {
	m, err := q.last(ctx, q.records, q.subject("record", key))
	if m == nil {
		return record{}, err
	}
	h, _, err := decodeHead(m.Data)
	return record{h, m.Sequence, m.Data}, err
}

// swap replaces the given revision of a record, and returns what is there afterwards, whoever wrote it.
func (q *Queue) swap(ctx context.Context, key string, revision uint64, h head, data []byte) (record, error) {
	var opts []jetstream.PublishOpt
	if h.State == finished {
		opts = append(opts, jetstream.WithMsgTTL(q.cfg.Retention))
	}
	revision, err := q.put(ctx, q.subject("record", key), data, revision, opts...)
	if errors.Is(err, errConflict) {
		return q.read(ctx, key)
	}
	return record{h, revision, data}, err
}

// tell sends a client the outcome that has been stored. If that is lost, the client's sweep finds it.
func (q *Queue) tell(client, key string, r record) {
	if validName.MatchString(client) {
		_ = q.nc.Publish(q.subject("done", client+"."+key), r.data)
	}
}
