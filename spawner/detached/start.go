package detached

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
)

// Spec describes a detached job.
type Spec struct {
	// Request is the job: [wproto.RunCommand], or a method of the worker. Its Method, Params, Name, Tag, Traceparent and
	// Timeout count.
	Request wproto.Request
	// Config describes its pool of one, and can be empty for a command. Its Command, Dir, Env, Args, Limits, Timeout,
	// StartTimeout, Grace and MemoryLimit count.
	Config spawner.Config
	// Retry, if set, gives the job more tries.
	Retry *wproto.RetryPolicy
	// Log is a file that the job's output is appended to; by default, one beside its record.
	Log string
}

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
	if err := os.Mkdir(string(dir), 0o700); err != nil {
		return Job{}, err
	}
	if err := launch(ctx, o); err != nil {
		_ = os.RemoveAll(string(dir))
		return Job{}, cmp.Or(ctx.Err(), err)
	}
	return dir.read()
}

func (s *Spec) order(dir jobDir) (*order, error) {
	cfg, req := &s.Config, &s.Request
	argv := cfg.Command
	if req.Method == wproto.RunCommand {
		var command struct {
			Args []string `json:"args"`
		}
		_ = req.Params.Decode(&command) // the pool says what is wrong with it
		argv = command.Args
	}
	args, argsErr := protocol.Encode(cfg.Args)
	log, logErr := filepath.Abs(cmp.Or(s.Log, dir.file("log")))
	o := &order{
		Dir: dir, Log: log, Retry: s.Retry,
		Command: cfg.Command, Env: cfg.Env, WorkDir: cfg.Dir, Args: wrap(args), Limits: cfg.Limits,
		Timeout: cmp.Or(req.Timeout, cfg.Timeout), StartTimeout: cfg.StartTimeout, Grace: cfg.Grace, MemoryLimit: cfg.MemoryLimit,
		Method: req.Method, Name: req.Name, Tag: req.Tag, Traceparent: req.Traceparent, Params: wrap(req.Params),
	}
	if len(argv) > 0 {
		o.Program = argv[0]
	}
	return o, errors.Join(argsErr, logErr)
}

// self returns a command that runs this program in a role, in a session of its own.
func self(role, jobID string) (*exec.Cmd, error) {
	path, err := os.Executable()
	return &exec.Cmd{Path: path, Args: []string{role, jobID}, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}, err
}

// launch has a supervisor carry out an order. The launcher between the two exits at once, so the starter has no child.
func launch(ctx context.Context, o *order) error {
	launcher, err := self(launcherRole, o.Dir.id())
	if err != nil {
		return err
	}
	// The line is not on stdio, where another package's init function might read or print.
	near, far, err := socketPair()
	if err != nil {
		return err
	}
	defer func() { _ = near.Close() }()
	launcher.ExtraFiles = []*os.File{far}
	err = launcher.Run()
	if _ = far.Close(); err != nil {
		return fmt.Errorf("cannot start the supervisor: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = near.CloseWrite() })()
	_ = gob.NewEncoder(near).Encode(o) // a failure shows in the answer

	var a answer
	if err := gob.NewDecoder(near).Decode(&a); err != nil {
		return fmt.Errorf("the supervisor ended before the job started: %w", err)
	}
	return wproto.OutcomeOf(protocol.Message{Reply: true, Error: a.Refusal}).Err()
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
	if near, err = asConn(fds[0]); err != nil {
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
