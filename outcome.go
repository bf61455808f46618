package wproto

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/wproto/wproto/internal/jsonx"
	"github.com/wproto/wproto/protocol"
)

// Status is where a job stands.
type Status string

// The statuses before an outcome.
const (
	Pending Status = "pending"
	Running Status = "running"
	Paused  Status = "paused"
)

// The statuses of an outcome.
const (
	Completed Status = "completed" // the worker returned a result
	Failed    Status = "failed"    // the worker answered with an error
	Crashed   Status = "crashed"   // the process died first; the job may have had effects
	TimedOut  Status = "timeout"   // a time limit passed
	Cancelled Status = "cancelled" // the caller stopped it
	Rejected  Status = "rejected"  // it was turned away, and did not run
)

// Outcome is how a job ended: with a Result, or with an Error. The zero Outcome is completed, with a null result.
type Outcome struct {
	Result Payload
	Error  *Error
}

// Status returns [Completed], or the status of the error.
func (o Outcome) Status() Status {
	if o.Error == nil {
		return Completed
	}
	return o.Error.Status()
}

// Err returns the outcome's [*Error], or nil if the job completed.
func (o Outcome) Err() error {
	if o.Error == nil {
		return nil
	}
	return o.Error
}

// Reply returns the outcome as a reply with no id. It is the inverse of [OutcomeOf], and cannot fail.
func (o Outcome) Reply() protocol.Message {
	if o.Error == nil {
		return protocol.Message{Reply: true, Payload: o.Result}
	}
	e := o.Error.mended(0)
	wire := &protocol.Error{Code: e.Code, Message: e.Message}
	e.Code, e.Message = 0, ""
	if o.Error.hasDataAsSent() {
		wire.Data = o.Error.data
	} else if data, err := jsonx.Marshal(e); err == nil && string(data) != "{}" {
		wire.Data = data
	}
	return protocol.Message{Reply: true, Error: wire}
}

// OutcomeOf returns the outcome that a reply stands for. Error data in a form of the worker's own becomes Details, and
// [Outcome.Reply] gives it back as it came.
func OutcomeOf(reply protocol.Message) Outcome {
	if reply.Error == nil {
		return Outcome{Result: reply.Payload}
	}
	return Outcome{Error: errorOf(reply.Error)}
}

func errorOf(wire *protocol.Error) *Error {
	e := &Error{}
	if data := wire.Data; len(data) > 0 && (jsonx.UnmarshalKnown(data, e) != nil || e.Code != 0 || e.Message != "") {
		*e = Error{}
		_ = jsonx.Unmarshal(data, e)      // keeps whichever members fit
		_ = e.Details.UnmarshalJSON(data) // valid, as part of a parsed message
	}
	e.Code, e.Message, e.data = wire.Code, wire.Message, wire.Data
	return e
}

// hasDataAsSent reports whether the error came with data, and has had nothing but its code or message changed since.
func (e *Error) hasDataAsSent() bool {
	return len(e.data) > 0 && reflect.DeepEqual(e, errorOf(&protocol.Error{Code: e.Code, Message: e.Message, Data: e.data}))
}

// mended returns a copy whose text is UTF-8 and of bounded size.
func (e *Error) mended(depth int) *Error {
	const longestText, longestChain = 64 << 10, 16
	c := *e
	for _, s := range []*string{&c.Message, &c.Type, &c.File, &c.Trace, &c.Param, &c.Signal, &c.Stderr} {
		if cut := len(*s) - longestText; cut > 0 {
			*s = fmt.Sprintf("%s… (%d more bytes)", (*s)[:longestText], cut)
		}
		*s = strings.ToValidUTF8(*s, "\uFFFD")
	}
	if c.Cause = nil; e.Cause != nil && depth < longestChain {
		c.Cause = e.Cause.mended(depth + 1)
	}
	return &c
}
