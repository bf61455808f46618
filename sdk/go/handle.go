package worker

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

type method struct {
	protocol.Method
	// call returns an Outcome for a result or a fault in the values, and an error for the handler's own.
	call func(context.Context, wproto.Payload) (wproto.Outcome, error)
}

// Option says more about a method, for [Handle] and [HandleStream].
type Option func(*protocol.Method)

// Doc gives a method the text that `wproto describe` shows.
func Doc(text string) Option { return func(m *protocol.Method) { m.Doc = text } }

// Handle registers fn as the method name. It panics if the name is taken or starts with "rpc.", or if P holds a wproto
// tag that would have no effect.
//
// Params are decoded into P as encoding/json would. If P is a struct, an array fills its fields in order. In every
// struct that P holds, an unknown name is refused, and a field that is left out keeps its zero value unless it has the
// tag `wproto:"required"`. For a field that cannot be nil, null counts as left out.
//
// ctx ends when the job is cancelled or out of time. An error or a panic fails the job; see [Error].
func Handle[P, R any](w *Worker, name string, fn func(ctx context.Context, params P) (R, error), opts ...Option) {
	register(w, name, opts, func(ctx context.Context, params P) (wproto.Outcome, error) {
		result, err := fn(ctx, params)
		if err != nil {
			return wproto.Outcome{}, err
		}
		payload, err := protocol.Encode(result)
		if err != nil {
			return wproto.Outcome{Error: wire.Errorf(protocol.CodeUnencodable, "result has no JSON form: %v", err)}, nil
		}
		return wproto.Outcome{Result: payload}, nil
	})
}

func register[P any](w *Worker, name string, opts []Option, fn func(context.Context, P) (wproto.Outcome, error)) {
	if _, taken := w.methods[name]; taken || strings.HasPrefix(name, "rpc.") {
		panic(fmt.Sprintf("worker: method name %q is taken", name))
	}
	if w.methods == nil {
		w.methods = map[string]method{}
	}
	if err := checkTags(reflect.TypeFor[P](), map[reflect.Type]bool{}); err != nil {
		panic(fmt.Sprintf("worker: method %q: %v", name, err))
	}
	b := newBinder(reflect.TypeFor[P]())
	about := protocol.Method{Name: name, Params: b.params}
	for _, opt := range opts {
		opt(&about)
	}
	w.methods[name] = method{
		Method: about,
		call: func(ctx context.Context, payload wproto.Payload) (wproto.Outcome, error) {
			var params P
			if err := b.bind(payload, &params); err != nil {
				return wproto.Outcome{Error: err}, nil
			}
			return fn(ctx, params)
		},
	}
}
