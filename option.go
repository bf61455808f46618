package wproto

import (
	"time"

	"github.com/wproto/wproto/protocol"
)

// Option adjusts one job, or each job of a [Map].
type Option func(*settings)

type settings struct {
	Request
	window    int
	callbacks *callbacks
}

func apply(method string, opts []Option) settings {
	if len(opts) == 0 { // keeps the settings off the heap
		return settings{Method: method}
	}
	s := settings{Method: method}
	for _, opt := range opts {
		opt(&s)
	}
	return s
}

func (s settings) request(params any) (req Request, err error) {
	req = s.Request
	if req.Timeout < 0 || req.QueueTimeout < 0 {
		return req, &Error{Code: protocol.CodeTimeout, Message: "job timed out: its time limit is negative", NotStarted: true}
	}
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
