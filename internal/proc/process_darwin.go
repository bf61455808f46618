package proc

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// atomicWrite is PIPE_BUF: a write of this size goes into a pipe whole or not at all.
const atomicWrite = 512

// countUnread is the FIONREAD request.
const countUnread = 0x4004667f

type sysState struct{}

func (p *Process) start(spec Spec, attr *syscall.ProcAttr) (err error) {
	p.PID, err = syscall.ForkExec(spec.Path, spec.Args, attr)
	return err
}

func (p *Process) awaitExit() { AwaitExit(p.PID) }

// AwaitExit waits for any process to exit. It returns false if it cannot tell.
func AwaitExit(pid int) bool {
	queue, err := unix.Kqueue()
	if err != nil {
		return false
	}
	defer Close(queue)
	watch := []unix.Kevent_t{{Ident: uint64(pid), Filter: unix.EVFILT_PROC, Flags: unix.EV_ADD, Fflags: unix.NOTE_EXIT}}
	_, err = retry(func() (int, error) { return unix.Kevent(queue, watch, make([]unix.Kevent_t, 1), nil) })
	return err == nil
}

func (p *Process) release() {}

func pipe() (fds [2]int, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err = syscall.Pipe(fds[:]); err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	return fds, err
}

func pipeCapacity(int) int { return 64 << 10 }

// Memory is not measured here.
func (*Process) Memory() int64 { return 0 }

func resizePipe(int, int) {}

func isZombie(int) bool { return false }

// OnlyTransparentHugePages is for Linux.
func OnlyTransparentHugePages() bool { return false }
