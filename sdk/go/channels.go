package worker

import (
	"context"
	"sync"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/peer"
	"github.com/wproto/wproto/protocol"
)

// host is a job's way to its caller.
type host interface {
	Push(wproto.Update) error
	Limits() protocol.Limits
	LogLevel() string
}

// from returns the job that ctx belongs to, or nils.
func from(ctx context.Context) (*wproto.Request, host) {
	if local, ok := ctx.Value(localKey{}).(*localJob); ok {
		return &local.req, localHost{local}
	}
	if x := peer.From(ctx); x != nil {
		return &x.Request, x
	}
	return nil, nil
}

// HandleStream is [Handle] for a method that produces items. send waits while the caller is behind. Once it has
// returned an error, because the job was cancelled or an item cannot be sent, the job ends with that error and fn
// should return. A caller that asks for no stream gets the items as an array.
func HandleStream[P, T any](w *Worker, name string, fn func(ctx context.Context, params P, send func(T) error) error, opts ...Option) {
	register(w, name, opts, func(ctx context.Context, params P) (wproto.Outcome, error) {
		req, to := from(ctx)
		s := &sender{ctx: ctx, to: to, stream: req.Stream}
		err := fn(ctx, params, func(item T) error { return s.send(item) })
		s.mu.Lock()
		defer s.mu.Unlock()
		stopped := s.stopped
		s.stopped = &wproto.Error{Code: protocol.CodeCancelled, Message: "the job has ended"}
		switch {
		case stopped != nil:
			return wproto.Outcome{Error: stopped}, nil
		case err != nil || s.stream:
			return wproto.Outcome{}, err
		}
		return wproto.Outcome{Result: s.list.Payload()}, nil
	})
}

type sender struct {
	ctx    context.Context
	to     host
	stream bool

	mu      sync.Mutex
	list    protocol.List
	stopped *wproto.Error
}

func (s *sender) send(item any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped == nil {
		s.stopped = s.deliver(item)
	}
	return wproto.Outcome{Error: s.stopped}.Err()
}

func (s *sender) deliver(item any) *wproto.Error {
	if err := s.ctx.Err(); err != nil {
		return failure(s.ctx, err)
	}
	payload, err := protocol.Encode(item)
	switch {
	case err != nil:
		return peer.Errorf(protocol.CodeUnencodable, "an item has no JSON form: %v", err)
	case !s.stream:
		if over := s.list.Add(payload, s.to.Limits()); over != nil {
			return peer.Errorf(over.Code, "%s; ask for a stream to get all the items", over.Message)
		}
	default:
		if err := s.to.Push(wproto.Update{Kind: wproto.ItemUpdate, Item: payload}); err != nil {
			return peer.AsError(err, protocol.CodeCancelled)
		}
	}
	return nil
}

// Progress tells the caller of ctx's job how far it has come; total is 0 if unknown. It is cheap to call often: a
// report within 50 ms of the last is left out, unless done has reached total.
func Progress(ctx context.Context, done, total float64, message string) {
	_, to := from(ctx)
	if x, ok := to.(*peer.Exchange); to == nil || ok && (total == 0 || done < total) && x.Throttled(50*time.Millisecond) {
		return
	}
	report := &wproto.Progress{Done: done, Total: total, Message: mend(message)}
	_ = to.Push(wproto.Update{Kind: wproto.ProgressUpdate, Progress: report}) // a job does not fail for the want of it
}
