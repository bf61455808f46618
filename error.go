package wproto

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/wproto/wproto/protocol"
)

// Targets for [errors.Is], one for each status.
var (
	ErrFailed    = errors.New("job failed")
	ErrCrashed   = errors.New("job crashed")
	ErrTimeout   = errors.New("job timed out")
	ErrCancelled = errors.New("job cancelled")
	ErrRejected  = errors.New("job rejected")
)

// Targets for [errors.Is], for the causes that callers act on.
var (
	ErrMethodNotFound = errors.New("method not found")
	ErrInvalidParams  = errors.New("invalid params")
	ErrTooLarge       = errors.New("over a limit")
	ErrQueueFull      = errors.New("queue full")
	ErrClosed         = errors.New("pool closed")
	ErrNoWorker       = errors.New("no worker")
)

// Why [Job.Signal], [Job.Pause] or [Job.Resume] was refused.
var (
	ErrNotRunning = errors.New("the job is not running")
	ErrShared     = errors.New("the job shares its process with others")
)

// Error is why a job did not complete. Only Code and Message are always set. One from a job can be shared with other
// jobs, so it must not be changed.
type Error struct {
	Code    int    `json:"code,omitempty"` // a code from package protocol, or the handler's own
	Message string `json:"message,omitempty"`

	Type      string  `json:"type,omitempty"` // the class or type of the handler's error
	File      string  `json:"file,omitempty"`
	Line      int     `json:"line,omitempty"`
	Trace     string  `json:"trace,omitempty"`
	Cause     *Error  `json:"cause,omitempty"`     // what the handler's error wrapped; errors.Is does not look here
	Param     string  `json:"param,omitempty"`     // the parameter at fault
	Permanent bool    `json:"permanent,omitempty"` // the handler says that a retry cannot help
	Details   Payload `json:"details,omitzero"`    // whatever the handler attached, or all error data of another form

	PID      int    `json:"pid,omitempty"`       // the process that died
	ExitCode *int   `json:"exit_code,omitempty"` // its exit status, unless a signal ended it
	Signal   string `json:"signal,omitempty"`    // such as "SIGKILL"
	Stderr   string `json:"stderr,omitempty"`    // the end of what it printed

	NotStarted bool `json:"not_started,omitempty"` // the job was stopped before it began

	Data json.RawMessage `json:"-"` // the reply's error.data exactly as it came, which the fields above were read from
}

// Error returns the message.
func (e *Error) Error() string { return e.Message }

// Status returns the status that the code stands for.
func (e *Error) Status() Status { return statusOf(e.Code) }

func statusOf(code int) Status {
	switch code {
	case protocol.CodeCrashed:
		return Crashed
	case protocol.CodeTimeout:
		return TimedOut
	case protocol.CodeCancelled:
		return Cancelled
	case protocol.CodeQueueFull, protocol.CodeClosed, protocol.CodeTooLarge, protocol.CodeNoWorker,
		protocol.CodeUnavailable, protocol.CodeNotStarted, protocol.CodeStartup:
		return Rejected
	}
	return Failed
}

// targetCodes has a code for each target of errors.Is, the causes before the statuses.
var targetCodes = []struct {
	target error
	code   int
	status bool // every code with the same status matches too
}{
	{ErrMethodNotFound, protocol.CodeMethodNotFound, false},
	{ErrInvalidParams, protocol.CodeInvalidParams, false},
	{ErrTooLarge, protocol.CodeTooLarge, false},
	{ErrTooLarge, protocol.CodeResultTooLarge, false},
	{ErrQueueFull, protocol.CodeQueueFull, false},
	{ErrClosed, protocol.CodeClosed, false},
	{ErrNoWorker, protocol.CodeNoWorker, false},
	{ErrFailed, protocol.CodeHandler, true},
	{ErrCrashed, protocol.CodeCrashed, true},
	{ErrTimeout, protocol.CodeTimeout, true},
	{context.DeadlineExceeded, protocol.CodeTimeout, true},
	{ErrCancelled, protocol.CodeCancelled, true},
	{context.Canceled, protocol.CodeCancelled, true},
	{ErrRejected, protocol.CodeUnavailable, true},
}

// Is matches this package's Err values. A timeout also matches [context.DeadlineExceeded], and a cancellation
// [context.Canceled].
func (e *Error) Is(target error) bool {
	for _, c := range targetCodes {
		if c.target == target && (c.code == e.Code || c.status && statusOf(c.code) == e.Status()) {
			return true
		}
	}
	return false
}
