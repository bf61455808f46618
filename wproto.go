// Package wproto runs jobs in worker processes written in any language.
//
// A [Runner] takes a [Request] and returns a [Job], which ends in exactly one [Outcome]. Package spawner has the usual
// Runner, a pool of worker processes. [Call], [Submit] and [Map] work on any Runner.
package wproto

import (
	"context"
	"time"

	"github.com/wproto/wproto/protocol"
)

// Runner runs jobs. It is safe for concurrent use.
type Runner interface {
	// Submit accepts a job, waiting while the queue is full, or returns an error if the job will never run.
	//
	// The job lives under ctx. If ctx ends, a pending job is dropped and a running one is asked to stop; signals
	// follow only after 30 seconds. To let a job outlive its caller, use [context.WithoutCancel].
	Submit(ctx context.Context, req Request) (*Job, error)
}

// Payload is a job's params or result in encoded form. Read it with its Decode method.
type Payload = protocol.Payload

// Request describes a job. Only Method is required. [NewRequest] builds one from Go values.
type Request struct {
	Method string
	Params Payload // an object, an array or absent

	ID string // names the job on a runner that stores jobs, where the same id runs once; others ignore it

	Name, Tag   string        // labels for the handler and the logs
	Traceparent string        // W3C trace context for the handler
	Attempt     int           // which try this is; 0 means the first
	Timeout     time.Duration // limit on run time; 0 means the runner's default

	QueueTimeout time.Duration // limit on the time before it starts; 0 means the runner's default
	NoWait       bool          // a full queue rejects the job rather than block

	Watch       bool       // the job's start comes as an update
	Stream      bool       // items come as updates, rather than as an array in the result
	Logs        bool       // log records come as updates, rather than going to the pool's logger
	Output      OutputMode // what becomes of what the job prints
	OutputLimit int        // bytes of each stream that are captured; 16 MiB by default
	OutputFile  string     // a file that what the job prints is appended to, whatever the mode

	Pool  string // the name of another pool, among the runner's, that is to run it
	Depth int    // how many jobs it is nested within; set by the pool
	Input *Input // for a command
}

// NewRequest encodes params, which may be nil, a struct or map (arguments by name), or a slice (by position).
// It fails with [ErrInvalidParams] if they have no JSON form.
func NewRequest(method string, params any, opts ...Option) (Request, error) {
	return apply(method, opts).request(params)
}
