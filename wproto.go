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

// Runner runs jobs.
type Runner interface {
	// Submit accepts a job, waiting while the queue is full, or returns an error if the job will never run.
	//
	// The job lives under ctx. If ctx ends, a pending job is dropped and a running one is asked to stop; signals
	// follow only after 30 seconds. To let a job outlive its caller, use [context.WithoutCancel].
	//
	// A Runner does not use the blobs in req.Params after the job has completed.
	Submit(ctx context.Context, req Request) (*Job, error)
}

// Payload is a job's params or result in encoded form. Read it with its Decode method.
type Payload = protocol.Payload

// Request describes a job. [NewRequest] builds one from Go values.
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

	Stream      bool       // items come as updates, rather than as an array in the result
	Logs        bool       // log records come as updates, rather than going to the pool's logger
	Output      OutputMode // what becomes of what the job prints
	OutputLimit int        // bytes of each stream that are captured; 16 MiB by default
	OutputFile  string     // a file that what the job prints is appended to, whatever the mode
	Watch       bool       // the job's start comes as an update

	Pool  string // the name of another pool, among the runner's, that is to run it
	Depth int    // how many jobs it is nested within; set by the pool
	Input *Input // for a command
}

// NewRequest encodes params, which may be nil, a struct or map (arguments by name), or a slice (by position).
// It fails with [ErrInvalidParams] if they have no JSON form.
func NewRequest(method string, params any, opts ...Option) (Request, error) {
	return apply(method, opts).request(params)
}

// Option adjusts one job, or each job of a [Map].
type Option func(*settings)

type settings struct {
	Request
	window    int
	callbacks *callbacks
}

func apply(method string, opts []Option) settings {
	if len(opts) == 0 { // keeps the settings off the heap
		return settings{Request: Request{Method: method}}
	}
	s := settings{Request: Request{Method: method}}
	for _, opt := range opts {
		opt(&s)
	}
	return s
}

func (s settings) request(params any) (req Request, err error) {
	req = s.Request
	if req.Params, err = protocol.Encode(params); err != nil {
		return req, &Error{Code: protocol.CodeInvalidParams, Message: "invalid params: " + err.Error()}
	}
	return req, nil
}

// WithTimeout limits the job's run time, which begins when the job does. The caller hears on time, while the job is
// stopped as by [Job.Cancel].
func WithTimeout(d time.Duration) Option { return func(s *settings) { s.Timeout = d } }

// WithQueueTimeout limits how long the job may wait to start.
func WithQueueTimeout(d time.Duration) Option { return func(s *settings) { s.QueueTimeout = d } }

// NoWait makes a full queue reject the job with [ErrQueueFull] rather than block.
func NoWait() Option { return func(s *settings) { s.NoWait = true } }

// OnPool sends the job to the pool of that name among the runner's.
func OnPool(name string) Option { return func(s *settings) { s.Pool = name } }

// WithID sets [Request.ID].
func WithID(id string) Option { return func(s *settings) { s.ID = id } }

// WithLabels gives the job a name and a tag, which its handler can read.
func WithLabels(name, tag string) Option { return func(s *settings) { s.Name, s.Tag = name, tag } }

// WithTraceparent passes a W3C traceparent to the job's handler.
func WithTraceparent(traceparent string) Option {
	return func(s *settings) { s.Traceparent = traceparent }
}

// WithWindow sets how many jobs [Map] may have between its input and its output. The default is 1024.
func WithWindow(jobs int) Option { return func(s *settings) { s.window = jobs } }
