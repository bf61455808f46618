//go:build unix

// Package terminal opens pseudo-terminals. It is apart from proc so that a worker does not link it.
package terminal

import (
	"os"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/wproto/wproto/internal/proc"
)

// Open opens a pseudo-terminal. It returns two descriptors for this program's side, and one for the process's.
func Open(rows, cols uint16) (read, write, theirs int, err error) {
	master, slave, err := pty.Open()
	if err != nil {
		return 0, 0, 0, err
	}
	defer master.Close()
	defer slave.Close()
	fds := make([]int, 3)
	for i, f := range []*os.File{master, master, slave} {
		fds[i], err = proc.Dup(f)
		if err != nil {
			proc.Close(fds[:i]...)
			return 0, 0, 0, err
		}
	}
	_ = unix.SetNonblock(fds[2], false)
	Resize(fds[0], rows, cols)
	return fds[0], fds[1], fds[2], nil
}

// Resize sets the size of the terminal at fd.
func Resize(fd int, rows, cols uint16) {
	_ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: cols})
}

// Shareable reports whether a process in another group can read fd as it is: it blocks, and is no terminal.
func Shareable(fd int) bool {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	return err == nil && flags&unix.O_NONBLOCK == 0 && !term.IsTerminal(fd)
}
