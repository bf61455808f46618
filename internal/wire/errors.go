package wire

import (
	"errors"
	"fmt"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/protocol"
)

// Errorf returns a job's error.
func Errorf(code int, format string, args ...any) *wproto.Error {
	return &wproto.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// AsError returns the job's error in err's chain, or makes one with the given code.
func AsError(err error, code int) *wproto.Error {
	if e, ok := errors.AsType[*wproto.Error](err); ok {
		return e
	}
	return &wproto.Error{Code: code, Message: err.Error()}
}

// ExitError ends a worker with one of the protocol's exit statuses.
type ExitError struct {
	Status int
	Err    error
}

func (e *ExitError) Error() string { return e.Err.Error() }
func (e *ExitError) Unwrap() error { return e.Err }

// ExitStatus returns the exit status of a worker that stopped with err.
func ExitStatus(err error) int {
	if e, ok := errors.AsType[*ExitError](err); ok {
		return e.Status
	}
	if err != nil {
		return protocol.ExitFatal
	}
	return 0
}
