//go:build unix

// Package proc starts, signals and reaps one process group, and owns the pipes to it. It knows nothing of JSON.
package proc

import (
	"errors"
	"fmt"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Spec says what to start.
type Spec struct {
	Path     string
	Args     []string // with the program's name first
	Dir      string
	Env      []string
	Terminal bool // descriptor 0 is a terminal, for a session of its own
}

// Process is the leader of a process group. Its owner must call Wait.
type Process struct {
	PID int

	sys    sysState
	mu     sync.Mutex // keeps signals from following the reap, when the id may be another's
	reaped bool
}

// Exit is how a process ended: by Signal if that is set, and otherwise with Code.
type Exit struct {
	Code   int
	Signal syscall.Signal
}

// SignalName returns a name such as "SIGKILL", or "" if no signal ended the process.
func (e Exit) SignalName() string {
	if name := unix.SignalName(e.Signal); name != "" || e.Signal == 0 {
		return name
	}
	return fmt.Sprintf("SIG%d", int(e.Signal))
}

func (e Exit) String() string {
	if e.Signal != 0 {
		return "was killed by " + e.SignalName()
	}
	return fmt.Sprintf("exited with status %d", e.Code)
}

// Start starts a process in a group of its own, with files as its descriptors 0 and up.
func Start(spec Spec, files ...int) (*Process, error) {
	attr := &syscall.ProcAttr{Dir: spec.Dir, Env: spec.Env, Sys: &syscall.SysProcAttr{Setpgid: !spec.Terminal, Setsid: spec.Terminal, Setctty: spec.Terminal}}
	for _, fd := range files {
		attr.Files = append(attr.Files, uintptr(fd))
	}
	p := &Process{}
	reserveThreads()
	defer catchIgnored()()
	err := p.start(spec, attr)
	if errors.Is(err, syscall.EBADF) { // the child moves its descriptors above the highest, which can pass the limit
		err = syscall.EMFILE
	}
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", spec.Path, err)
	}
	return p, nil
}

// Signal sends sig to the whole group. Once the leader has been reaped, it fails with ESRCH.
func (p *Process) Signal(sig syscall.Signal) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.reaped {
		return syscall.ESRCH
	}
	return syscall.Kill(-p.PID, sig)
}

// Kill ends the group, if it is still there.
func (p *Process) Kill() { _ = p.Signal(syscall.SIGKILL) }

// Exited reports whether the leader has exited, even if Wait has yet to notice.
func (p *Process) Exited() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.reaped || isZombie(p.PID)
}

// Includes reports whether pid is a process in the group.
func (p *Process) Includes(pid int) bool {
	group, err := syscall.Getpgid(pid)
	return pid > 0 && err == nil && group == p.PID
}

// Wait waits for the leader to exit, kills the rest of its group, and reaps it.
func (p *Process) Wait() Exit {
	p.awaitExit()
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = syscall.Kill(-p.PID, syscall.SIGKILL) // the unreaped leader still holds the id
	var status syscall.WaitStatus
	_, err := retry(func() (int, error) { return syscall.Wait4(p.PID, &status, 0, nil) })
	p.reaped = true
	p.release()
	switch {
	case err != nil: // something else in this program reaped it
		return Exit{Code: -1}
	case status.Signaled():
		return Exit{Signal: status.Signal()}
	}
	return Exit{Code: status.ExitStatus()}
}

// retry repeats a system call that a signal interrupted.
func retry(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); err != syscall.EINTR { //nolint:errorlint // a bare errno
			return max(n, 0), err
		}
	}
}
