package detached

import (
	"cmp"
	"context"
	"encoding/gob"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/proc"
	"github.com/wproto/wproto/internal/wire"
)

// Start returns once the job runs in a process and has a record. From then on the job needs nothing of its starter, whose
// environment and directory it has. If it cannot start, the error says why and no record is left.
//
// ctx bounds only the start. If it ends first, Start waits until whatever had begun is stopped.
func (s *Store) Start(ctx context.Context, spec Spec) (Job, error) {
	if err := ctx.Err(); err != nil {
		return Job{}, err
	}
	s.tidy()
	dir := jobDir(filepath.Join(s.dir, newID()))
	o, err := spec.order(dir)
	if err != nil {
		return Job{}, err
	}
	err = os.Mkdir(string(dir), 0o700)
	if err != nil {
		return Job{}, dir.unwritable(err)
	}
	err = launch(ctx, o)
	if err != nil {
		_ = os.RemoveAll(string(dir))
		return Job{}, cmp.Or(ctx.Err(), err)
	}
	return dir.current(whole)
}

// self returns a command that runs this program in a role, in a session of its own, with line as descriptor 3.
func self(role, jobID string, stderr, line *os.File) (*exec.Cmd, error) {
	path, err := os.Executable()
	return &exec.Cmd{
		Path: path, Args: []string{role, jobID}, Stderr: stderr, ExtraFiles: []*os.File{line}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}, err
}

// launch has a supervisor carry out an order. The launcher between the two exits at once, so the starter has no child.
func launch(ctx context.Context, o *order) error {
	stderr, err := os.OpenFile(o.Dir.file(stderrFile), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return o.Dir.unwritable(err)
	}
	defer func() { _ = stderr.Close() }()
	// The line is not on stdio, where another package's init function might read or print.
	near, far, err := socketPair()
	if err != nil {
		return err
	}
	defer func() { _ = near.Close() }()
	launcher, err := self(launcherRole, o.Dir.id(), stderr, far)
	if err == nil {
		err = launcher.Run()
	}
	_ = far.Close()
	if err != nil {
		return launchFailure(err, head(stderr))
	}
	defer context.AfterFunc(ctx, func() { _ = near.CloseWrite() })()
	sendErr := gob.NewEncoder(near).Encode(o)
	if sendErr != nil {
		_ = near.CloseWrite()
	}

	var a answer
	err = gob.NewDecoder(near).Decode(&a)
	if err != nil {
		return launchFailure(fmt.Errorf("it ended without an answer: %w", cmp.Or(sendErr, err)), head(stderr))
	}
	return wproto.Outcome{Error: wire.DecodeError(a.Refusal)}.Err()
}

// noProcess matches what this package and the Go runtime say when they are refused a process or a thread.
var noProcess = regexp.MustCompile(`(?i)resource temporarily unavailable|failed to create new OS thread`)

// launchFailure explains a supervisor that did not get as far as an answer, with the first of what it printed.
func launchFailure(err error, stderr string) error {
	if noProcess.MatchString(err.Error() + stderr) {
		return fmt.Errorf("cannot start the supervisor: %w", proc.NameLimit(syscall.EAGAIN))
	}
	line, _, _ := strings.Cut(strings.TrimSpace(stderr), "\n")
	if line != "" {
		return fmt.Errorf("cannot start the supervisor: %w: %s", err, line)
	}
	return fmt.Errorf("cannot start the supervisor: %w", err)
}

func socketPair() (near *net.UnixConn, far *os.File, _ error) {
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	far = os.NewFile(uintptr(fds[1]), "supervisor")
	near, err = asConn(fds[0])
	if err != nil {
		_ = far.Close()
	}
	return near, far, err
}

// asConn takes over the descriptor of a Unix socket.
func asConn(fd int) (*net.UnixConn, error) {
	file := os.NewFile(uintptr(fd), "line")
	defer func() { _ = file.Close() }()
	conn, err := net.FileConn(file)
	if unix, ok := conn.(*net.UnixConn); ok {
		return unix, nil
	}
	return nil, cmp.Or(err, error(syscall.ENOTSOCK))
}
