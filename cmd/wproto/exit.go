package main

import (
	"errors"
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

const (
	exitFailure      = 1
	exitUsage        = 2
	exitStillRunning = 75 // wait's own time is up: EX_TEMPFAIL
	exitTimeout      = 124
	exitSignal       = 128 // plus the signal's number
	exitInterrupted  = exitSignal + int(syscall.SIGINT)
	exitClosedPipe   = exitSignal + int(syscall.SIGPIPE)
)

// errReported stands for a failure about which there is nothing more to print.
var errReported = errors.New("already reported")

// exitWith ends a command with a status and no message. An error that carries no status is a usage error.
func exitWith(status int) error { return &wire.ExitError{Status: status, Err: errReported} }

// failure ends a command that was used correctly and could not do its work.
func failure(err error) error { return &wire.ExitError{Status: exitFailure, Err: err} }

// writeFailure ends a command that could not write to stdout: quietly, if the reader has left.
func writeFailure(err error) error {
	if errors.Is(err, syscall.EPIPE) {
		return exitWith(exitClosedPipe)
	}
	return failure(fmt.Errorf("cannot write results: %w", err))
}

// startFailure ends a call or a map whose pool did not start.
func startFailure(err error, sig *signals) error {
	if sig.first.Err() != nil {
		return exitWith(exitInterrupted)
	}
	return failure(err)
}

// exitAs ends run as a shell would report the command. It speaks only of what the command could not tell itself.
func exitAs(err error) error {
	if err == nil {
		return nil
	}
	e := wire.AsError(err, protocol.CodeInternal)
	switch {
	case errors.Is(e, wproto.ErrTimeout):
		return &wire.ExitError{Status: exitTimeout, Err: e}
	case e.Signal != "":
		return exitWith(exitSignal + int(unix.SignalNum(e.Signal)))
	case e.ExitCode == nil:
		return failure(e)
	case errors.Is(e, wproto.ErrRejected):
		return &wire.ExitError{Status: *e.ExitCode, Err: e}
	}
	return exitWith(*e.ExitCode)
}
