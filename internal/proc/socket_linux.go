package proc

import (
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Beside makes a socket pair for the process that writes to s, and returns our end, a reader for it and the process's
// end. The reader is like s: it returns 0 rather than wait, and what comes after that wakes s.Each. It must not be used
// once either is closed.
func (s *Source) Beside() (ours *Socket, in io.Reader, theirs int, err error) {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, -1, os.NewSyscallError("socketpair", err)
	}
	if err := unix.EpollCtl(s.gate.set, unix.EPOLL_CTL_ADD, pair[0], &unix.EpollEvent{}); err != nil {
		Close(pair[:]...)
		return nil, nil, -1, os.NewSyscallError("epoll_ctl", err)
	}
	for _, fd := range pair {
		_ = syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_SNDBUF, 1<<20) // the system may allow less
	}
	return NewSocket(pair[0]), &besideReader{fd: pair[0], set: s.gate.set}, pair[1], nil
}

type besideReader struct {
	fd, set int
	armed   bool // what comes wakes the gate
}

// Read polls for a moment, since its caller is in the middle of a message, and sleeping and waking for each piece would
// double the time.
func (r *besideReader) Read(p []byte) (int, error) {
	const patience = 200 * time.Microsecond
	for began := time.Now(); ; Yield() {
		n, _, err := unix.Recvfrom(r.fd, p, unix.MSG_DONTWAIT)
		switch {
		case n > 0:
			r.arm(false)
			return n, nil
		case err != unix.EAGAIN:
			return 0, io.EOF
		case r.armed:
			return 0, nil
		case time.Since(began) > patience:
			r.arm(true) // and read again, since what came before this may never wake the gate
		}
	}
}

func (r *besideReader) arm(on bool) {
	if on != r.armed {
		r.armed = on
		var event unix.EpollEvent
		if on {
			event.Events = unix.EPOLLIN
		}
		_ = unix.EpollCtl(r.set, unix.EPOLL_CTL_MOD, r.fd, &event) // changing an entry cannot fail
	}
}
