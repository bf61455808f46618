package worker

import (
	"context"
	"sync"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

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
	list    wire.List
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
		return wire.Errorf(protocol.CodeUnencodable, "an item has no JSON form: %v", err)
	case !s.stream:
		over := s.list.Add(payload, s.to.Limits())
		if over != nil {
			return wire.Errorf(over.Code, "%s; ask for a stream to get all the items", over.Message)
		}
	default:
		if err := s.to.Push(wproto.Update{Kind: wproto.ItemUpdate, Item: payload}); err != nil {
			return wire.AsError(err, protocol.CodeCancelled)
		}
	}
	return nil
}
