//go:build unix

package proc

import (
	"errors"
	"os"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// Terminal opens a pseudo-terminal. It returns two descriptors for this program's side, and one for the process's.
func Terminal(rows, cols uint16) (read, write, theirs int, err error) {
	master, slave, err := pty.Open()
	if err != nil {
		return 0, 0, 0, err
	}
	defer master.Close()
	defer slave.Close()
	fds := make([]int, 3)
	for i, f := range []*os.File{master, master, slave} {
		if fds[i], err = Dup(f); err != nil {
			Close(fds[:i]...)
			return 0, 0, 0, err
		}
	}
	_ = unix.SetNonblock(fds[2], false)
	resize(fds[0], rows, cols)
	return fds[0], fds[1], fds[2], nil
}

// Resize sets the size of the terminal that s leads to.
func (s *Sink) Resize(rows, cols uint16) {
	_ = s.raw.Control(func(fd uintptr) { resize(int(fd), rows, cols) }) // fails only once it is closed
}

func resize(fd int, rows, cols uint16) {
	_ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: cols})
}

// Dup returns a close-on-exec copy of f's descriptor.
func Dup(f *os.File) (fd int, err error) {
	raw, err := f.SyscallConn()
	if err != nil {
		return 0, err
	}
	closed := raw.Control(func(own uintptr) { fd, err = unix.FcntlInt(own, unix.F_DUPFD_CLOEXEC, 0) })
	return fd, errors.Join(closed, err)
}

// Shareable reports whether a process in another group can read fd as it is: it blocks, and is no terminal.
func Shareable(fd int) bool {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	return err == nil && flags&unix.O_NONBLOCK == 0 && !term.IsTerminal(fd)
}
