package worker

import (
	"context"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/conn"
	"github.com/wproto/wproto/internal/wire"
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
	if x := conn.From(ctx); x != nil {
		return &x.Request, x
	}
	return nil, nil
}

// Host returns a runner for jobs nested within ctx's job. They run on the worker's own pool, or with [wproto.OnPool] on
// another, keep to this job's deadline, and are cancelled when it ends. While any is unanswered, this job gives up its
// slot. In its caller's process, they run on the same Worker. Outside a job, the runner rejects everything.
func Host(ctx context.Context) wproto.Runner {
	if local, ok := ctx.Value(localKey{}).(*localJob); ok {
		return nested{local}
	}
	if x := conn.From(ctx); x != nil {
		return x
	}
	return noHost{}
}

type noHost struct{}

func (noHost) Submit(context.Context, wproto.Request) (*wproto.Job, error) {
	return nil, wire.Errorf(protocol.CodeUnavailable, "a nested job needs the context of a running job")
}
