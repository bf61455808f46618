package proc

import (
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// gate is what the runtime's poller watches in a pipe's place: an epoll set, in which the pipe can be switched off.
type gate struct {
	end
	set, fd int
}

func newGate(fd int) (*gate, error) {
	set, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	if err := unix.EpollCtl(set, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN}); err != nil {
		Close(set)
		return nil, os.NewSyscallError("epoll_ctl", err)
	}
	return &gate{end: newEnd(set), set: set, fd: fd}, nil
}

func (g *gate) mute(muted bool) {
	event := unix.EpollEvent{Events: unix.EPOLLIN}
	if muted {
		event.Events = 0
	}
	_ = unix.EpollCtl(g.set, unix.EPOLL_CTL_MOD, g.fd, &event) // changing an entry allocates nothing, and cannot fail
}

func (g *gate) close() error {
	defer Close(g.fd)
	return g.Close()
}

// Yield lets another process have this CPU, if one is waiting for it.
func Yield() { _, _, _ = syscall.RawSyscall(syscall.SYS_SCHED_YIELD, 0, 0, 0) }

// quickRead and quickWrite are for non-blocking descriptors. They keep the runtime from handing this thread's work to
// another whenever the kernel runs the process that a write has woken.
func quickRead(fd int, p []byte) (int, error)  { return quick(syscall.SYS_READ, fd, p) }
func quickWrite(fd int, p []byte) (int, error) { return quick(syscall.SYS_WRITE, fd, p) }

func quick(call uintptr, fd int, p []byte) (int, error) {
	n, _, errno := syscall.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
