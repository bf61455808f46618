package detached

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/peer"
	"github.com/wproto/wproto/internal/proc"
	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
)

// A role is given as argv[0], which unlike a variable is not passed on to the job.
const (
	launcherRole   = "wproto-launcher"
	supervisorRole = "wproto-supervisor"
	starterFD      = 3
)

func init() {
	if len(os.Args) != 2 || os.Args[0] != launcherRole && os.Args[0] != supervisorRole {
		return
	}
	role := supervise
	if os.Args[0] == launcherRole {
		role = handOver
	}
	// A set-id program must not run commands for whoever calls it by this name.
	if os.Getuid() != os.Geteuid() || os.Getgid() != os.Getegid() || role() != nil {
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

// handOver starts the supervisor with no descriptor but the line to the starter.
func handOver() error {
	cmd, err := self(supervisorRole, os.Args[1])
	if err = cmp.Or(err, proc.HideInherited()); err != nil {
		return err
	}
	cmd.ExtraFiles = []*os.File{os.NewFile(starterFD, "starter")}
	return cmd.Start()
}

// supervisor runs one job, and is the only writer of its record for as long as it lives.
type supervisor struct {
	order
	log hclog.Logger

	mu      sync.Mutex
	starter *net.UnixConn // nil once it has its answer
	job     *wproto.Job   // nil until it is submitted
	state   Job
	fault   error // why a job that began was given up
}

func supervise() error {
	// Handling SIGHUP also undoes nohup's ignoring of it, which the job would inherit.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	starter, err := asConn(starterFD)
	if err != nil {
		return err
	}
	s := &supervisor{starter: starter}
	if err := gob.NewDecoder(starter).Decode(&s.order); err != nil {
		return err
	}
	go func() { // A starter that gives up or dies never learns the id, so its job must not go on.
		_, _ = io.Copy(io.Discard, starter)
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.starter != nil {
			s.fault = context.Canceled
			stop()
		}
	}()

	outcome, err := s.run(ctx)
	answering.Lock()
	s.mu.Lock()
	if s.starter != nil {
		err = cmp.Or(err, s.fault, outcome.Err(), errors.New("the job ended without having started"))
		_ = os.RemoveAll(string(s.Dir))
		s.answer(wproto.Outcome{Error: peer.AsError(err, protocol.CodeUnavailable)}.Reply().Error)
		return err
	}
	s.state.finish(outcome)
	return s.save()
}

// run returns once the job and its pool have stopped.
func (s *supervisor) run(ctx context.Context) (none wproto.Outcome, _ error) {
	cfg, req, err := s.unpack()
	if err != nil {
		return none, err
	}
	// Without O_NONBLOCK, a FIFO that has no reader would hang the start.
	log, err := os.OpenFile(s.Log, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return none, fmt.Errorf("cannot open the log: %w", err)
	}
	s.log = hclog.New(&hclog.LoggerOptions{Output: log})
	cfg.Logger = s.log
	s.state = Job{Log: s.Log, Program: s.Program, Method: s.Method, Name: s.Name, Tag: s.Tag, Status: wproto.Pending, Started: time.Now()}
	if err := s.Dir.listen(s.grant); err != nil {
		return none, err
	}
	if err := s.Dir.write(s.state); err != nil { // a job that cannot be recorded is not begun
		return none, err
	}
	pool, err := spawner.NewPool(ctx, cfg)
	if err != nil {
		return none, err
	}
	defer func() { _ = pool.Close() }() // never fails
	var runner wproto.Runner = pool
	if s.Retry != nil {
		runner = wproto.Retry(pool, *s.Retry)
	}
	if err := ctx.Err(); err != nil {
		return none, err
	}
	job, err := runner.Submit(context.WithoutCancel(ctx), req)
	if err != nil {
		return none, err
	}
	s.mu.Lock()
	s.job = job
	s.mu.Unlock()
	defer context.AfterFunc(ctx, job.Cancel)()
	for update := range job.Updates(context.WithoutCancel(ctx)) {
		if update.Kind == wproto.StartUpdate {
			s.started(update.PID)
		}
	}
	return job.Wait(context.WithoutCancel(ctx))
}

// started records the process of a try, and at the first lets the starter go.
func (s *supervisor) started(pid int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state.PID, s.state.Status = pid, wproto.Running
	if err := s.save(); s.starter == nil {
		return
	} else if s.fault = cmp.Or(s.fault, err); s.fault != nil {
		s.job.Cancel()
		return
	}
	s.answer(nil)
}

func (s *supervisor) answer(refusal *protocol.Error) {
	_ = gob.NewEncoder(s.starter).Encode(answer{refusal}) // if the starter has just died, the job is still listed
	_ = s.starter.Close()
	s.starter = nil
}

func (s *supervisor) save() error {
	err := s.Dir.write(s.state)
	if err != nil {
		s.log.Error("cannot write the job's record", "error", err)
	}
	return err
}

func (s *supervisor) grant(w wish) verdict {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.job == nil {
		return verdict{NotRunning: true}
	}
	if w.Cancel {
		s.job.Cancel()
		return verdict{}
	}
	if err := s.job.Signal(w.Signal); err != nil {
		return verdict{errors.Is(err, wproto.ErrNotRunning), err.Error()}
	}
	if status := s.job.Status(); status != s.state.Status && (status == wproto.Paused || status == wproto.Running) {
		s.state.Status = status
		_ = s.save() // the signal was sent all the same
	}
	return verdict{}
}
