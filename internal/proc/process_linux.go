package proc

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// atomicWrite is PIPE_BUF: a write of this size goes into a pipe whole or not at all.
const atomicWrite = 4096

// countUnread is the FIONREAD request.
const countUnread = unix.TIOCINQ

type sysState struct {
	pidfd    int
	lifeline [2]int
	family   family
}

// start also ties the group's life to this program's. Both ends of a pipe are set to send the group SIGKILL when the
// other end closes, which the kernel does however this program ends.
func (p *Process) start(spec Spec, attr *syscall.ProcAttr) (err error) {
	if p.sys.lifeline, err = pipe(); err != nil {
		return err
	}
	resizePipe(p.sys.lifeline[0], 1) // nothing is ever written to it
	attr.Sys.PidFD = &p.sys.pidfd
	adopts := adoptsOrphans()
	p.PID, err = syscall.ForkExec(spec.Path, spec.Args, attr)
	if err != nil {
		p.release()
		return err
	}
	if adopts {
		liveGroups.Store(p.PID, true)
	}
	for _, fd := range p.sys.lifeline {
		for _, set := range [][2]int{{unix.F_SETOWN, -p.PID}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
			_, e := unix.FcntlInt(uintptr(fd), set[0], set[1])
			err = errors.Join(err, e)
		}
	}
	if err != nil {
		p.Kill()
		p.Wait()
	}
	return err
}

// awaitExit waits in the runtime's poller where the kernel allows, since a blocked system call ties up a thread.
func (p *Process) awaitExit() {
	awaitPidfd(p.sys.pidfd)
	_, _ = retry(func() (int, error) {
		return 0, unix.Waitid(unix.P_PID, p.PID, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil)
	})
}

// AwaitExit waits for any process to exit. It returns false if it cannot tell.
func AwaitExit(pid int) bool {
	fd, err := unix.PidfdOpen(pid, 0)
	return errors.Is(err, unix.ESRCH) || err == nil && awaitPidfd(fd)
}

// awaitPidfd waits until fd's process has exited, and closes fd.
func awaitPidfd(fd int) bool {
	if fd < 0 {
		return false
	}
	e := newEnd(fd)
	defer e.Close()
	return e.raw.Read(func(uintptr) bool {
		n, _ := retry(func() (int, error) { return unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0) })
		return n > 0
	}) == nil
}

func (p *Process) release() {
	Close(p.sys.lifeline[:]...)
	if _, adopts := liveGroups.LoadAndDelete(p.PID); adopts {
		go reapGroup(p.PID)
	}
}

func pipe() (fds [2]int, err error) {
	err = syscall.Pipe2(fds[:], syscall.O_CLOEXEC)
	return fds, err
}

func pipeCapacity(fd int) int {
	size, _ := unix.FcntlInt(uintptr(fd), unix.F_GETPIPE_SZ, 0)
	return max(size, 0)
}

// resizePipe does nothing if the system does not allow it.
func resizePipe(fd, size int) { _, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, size) }

// isZombie reports whether a child has exited, and does not reap it.
func isZombie(pid int) bool {
	var info unix.Siginfo
	err := unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOWAIT|unix.WNOHANG, nil)
	return err == nil && info.Signo != 0
}
