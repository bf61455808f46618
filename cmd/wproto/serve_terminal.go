package main

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
	"golang.org/x/text/encoding/unicode"
)

// escapeStdout makes whatever is written to descriptor 1, which is a terminal, pass through the console.
// finish returns once all of it has been shown.
func escapeStdout(con *console) (finish func(), _ error) {
	terminal, err := unix.FcntlInt(1, unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, err
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0) // unlike a pipe, it can be ended while it has copies
	if err != nil {
		return nil, err
	}
	unix.CloseOnExec(ends[0])
	unix.CloseOnExec(ends[1])
	if err := unix.Dup2(ends[1], 1); err != nil {
		return nil, err
	}
	shown := make(chan struct{})
	go func() {
		defer close(shown)
		from := os.NewFile(uintptr(ends[0]), "stdout")
		defer from.Close() // so that the writer learns of a terminal that has gone
		_, _ = io.Copy(above{con, os.NewFile(uintptr(terminal), "terminal")}, unicode.UTF8.NewDecoder().Reader(from))
	}()
	return func() {
		_ = unix.Shutdown(ends[1], unix.SHUT_WR) // fails only if the reader has stopped
		<-shown
	}, nil
}
