package worker

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/conn"
	"github.com/wproto/wproto/internal/jsonx"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// Error lets a handler say more about a failure than its message. It counts anywhere in the returned error's chain.
type Error struct {
	Err       error // gives the message and the chain of causes
	Code      int   // protocol.CodeInvalidParams, or a code outside -32768 to -32000; any other becomes -32000
	Details   any   // reaches the caller as JSON
	Permanent bool  // a retry cannot help
}

// Error returns Err's message.
func (e *Error) Error() string { return fmt.Sprint(e.Err) }

// Unwrap returns Err.
func (e *Error) Unwrap() error { return e.Err }

type panicError struct {
	value any
	stack string
}

func (p *panicError) Error() string { return fmt.Sprint("panic: ", p.value) }

// Unwrap returns the panic's value, if that is an error.
func (p *panicError) Unwrap() error {
	err, _ := p.value.(error)
	return err
}

// guardApart is guard on a goroutine of its own, so that runtime.Goexit is an error too.
func guardApart(fn func() error) error {
	ended := make(chan error, 1)
	go func() {
		err := conn.ErrGoexit
		defer func() { ended <- err }()
		err = guard(fn)
	}()
	return <-ended
}

// guard returns fn's panic as an error.
func guard(fn func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &panicError{value, string(debug.Stack())}
		}
	}()
	return fn()
}

// failure returns the job's error for a handler's. The methods of err are the handler's code too, and panic if it is a
// nil pointer.
func failure(ctx context.Context, err error) (e *wproto.Error) {
	broken := guard(func() error { e = classify(ctx, err); return nil })
	if broken != nil {
		return classify(ctx, fmt.Errorf("the handler's error, a %T, cannot be read: %w", err, broken))
	}
	return e
}

func classify(ctx context.Context, err error) *wproto.Error {
	e := describe(err)
	e.Code = protocol.CodeHandler
	if own, ok := errors.AsType[*Error](err); ok {
		if own.Code == protocol.CodeInvalidParams || own.Code != 0 && (own.Code < -32768 || own.Code > -32000) {
			e.Code = own.Code
		}
		e.Permanent = own.Permanent
		e.Details, err = encodeAside(ctx, own.Details)
		if err != nil {
			e.Message += " (its details have no JSON form: " + err.Error() + ")"
		}
		return e
	}
	_, panicked := errors.AsType[*panicError](err)
	switch {
	case panicked:
	case errors.Is(err, context.Canceled) && errors.Is(ctx.Err(), context.Canceled):
		e.Code = protocol.CodeCancelled
	case errors.Is(err, context.DeadlineExceeded) && errors.Is(ctx.Err(), context.DeadlineExceeded):
		e.Code = protocol.CodeTimeout
	}
	return e
}

// encodeAside encodes what goes along with an error or a log record, which must be within the host's limit on depth.
func encodeAside(ctx context.Context, value any) (wproto.Payload, error) {
	payload, err := protocol.Encode(value)
	_, to := from(ctx)
	if data, _ := wire.Parts(payload); to != nil && jsonx.Deeper(data, to.Limits().Depth) {
		return wproto.Payload{}, fmt.Errorf("it nests deeper than the depth limit of %d", to.Limits().Depth)
	}
	return payload, err
}

// firstCause is errors.Unwrap, for an error that joins several too. Its message has them all.
func firstCause(err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok && len(joined.Unwrap()) > 0 {
		return joined.Unwrap()[0]
	}
	return errors.Unwrap(err)
}

// describe returns err's message, type and chain of causes.
func describe(err error) *wproto.Error {
	const longestChain = 16
	var top *wproto.Error
	link := &top
	for range longestChain {
		switch e := err.(type) { //nolint:errorlint // one link at a time
		case nil:
			return orBlank(top)
		case *Error:
			err = e.Err
			continue
		case *panicError:
			*link = &wproto.Error{Message: e.Error(), Type: "panic", Trace: e.stack}
		case *wproto.Error:
			if e != nil && top != nil {
				*link = e
				return top
			}
			top = &wproto.Error{Message: fmt.Sprint(e), Type: "*wproto.Error", Cause: e}
			return top
		default:
			*link = &wproto.Error{Message: fmt.Sprint(e), Type: fmt.Sprintf("%T", e)}
		}
		link, err = &(*link).Cause, firstCause(err)
	}
	return orBlank(top)
}

func orBlank(e *wproto.Error) *wproto.Error {
	if e == nil {
		return &wproto.Error{Message: "job failed", Type: "*worker.Error"}
	}
	return e
}
