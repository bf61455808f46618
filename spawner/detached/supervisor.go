package detached

import (
	"cmp"
	"context"
	"encoding/gob"
	"encoding/json"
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
	"github.com/wproto/wproto/internal/proc"
	"github.com/wproto/wproto/internal/wire"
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
	if os.Getuid() != os.Geteuid() || os.Getgid() != os.Getegid() {
		syscall.Exit(1)
	}
	err := role()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

// handOver starts the supervisor with no descriptor of the starter's but the line to it.
func handOver() error {
	cmd, err := self(supervisorRole, os.Args[1], os.Stderr, os.NewFile(starterFD, "starter"))
	err = cmp.Or(err, proc.HideInherited())
	if err != nil {
		return err
	}
	return cmd.Start()
}

// supervisor runs one job, and is the only writer of its record for as long as it lives.
type supervisor struct {
	order
	log    hclog.Logger
	keeper keeper
	ended  context.Context // ends once readers can see the outcome

	// answering is held for reading while a wish is answered, so that a job which it ends cannot exit ahead of the verdict.
	answering sync.RWMutex

	mu      sync.Mutex
	starter *net.UnixConn // nil once it has its answer
	job     *wproto.Job   // nil until it is submitted, and once it has ended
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
	ended, end := context.WithCancel(context.Background())
	defer end()
	s := &supervisor{starter: starter, ended: ended}
	err = gob.NewDecoder(starter).Decode(&s.order)
	if err != nil {
		return err
	}
	s.keeper.dir = s.Dir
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
	late, stopLate := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stopLate()
	saved := s.finish(outcome, err)
	if saved {
		return nil
	}
	end()
	return s.keeper.insist(late, s.state)
}

// finish reports the end of run: to the starter if it still waits, and otherwise in the record. It returns false if the
// record is yet to be written. The state does not change afterwards.
func (s *supervisor) finish(outcome wproto.Outcome, err error) bool {
	s.answering.Lock()
	defer s.answering.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.job = nil
	if s.starter != nil {
		err = cmp.Or(err, s.fault, outcome.Err(), errors.New("the job ended without having started"))
		_ = os.RemoveAll(string(s.Dir))
		s.answer(wire.EncodeError(wire.AsError(err, protocol.CodeUnavailable)))
		return true
	}
	s.state.finish(outcome)
	return s.saveLocked() == nil
}

// run returns once the job and its pool have stopped.
func (s *supervisor) run(ctx context.Context) (none wproto.Outcome, _ error) {
	cfg, req, err := s.unpack()
	if err != nil {
		return none, err
	}
	log, err := s.openLog()
	if err != nil {
		return none, fmt.Errorf("cannot open the log: %w", err)
	}
	s.log = hclog.New(&hclog.LoggerOptions{Output: log})
	cfg.Logger = s.log
	s.state = Job{Log: s.Log, Program: s.Program, Method: req.Method, Name: req.Name, Tag: req.Tag, Status: wproto.Pending, Started: time.Now()}
	err = cmp.Or(s.keeper.open(), s.Dir.listen(controlSocket, s.serve))
	if err != nil {
		return none, s.Dir.unwritable(err)
	}
	err = s.keeper.save(s.state)
	if err != nil { // a job that cannot be recorded is not begun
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
	refusal, _ := errors.AsType[*wproto.Error](err)
	if refusal != nil && refusal.Code == protocol.CodeUnavailable && req.Method != wproto.RunCommand {
		req.OutputFile = "" // these workers cannot give a job its own output, so the pool logs what they print
		job, err = runner.Submit(context.WithoutCancel(ctx), req)
	}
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
	_ = s.saveLocked() // the job has begun, and must not be reported as one that did not
	switch {
	case s.starter == nil:
	case s.fault != nil:
		s.job.Cancel()
	default:
		s.answer(nil)
	}
}

func (s *supervisor) answer(refusal *wire.Error) {
	_ = gob.NewEncoder(s.starter).Encode(answer{refusal}) // if the starter has just died, the job is still listed
	_ = s.starter.Close()
	s.starter = nil
}

func (s *supervisor) saveLocked() error {
	err := s.keeper.save(s.state)
	if err != nil {
		s.log.Error("the supervisor holds the job's state in memory", "error", err)
	}
	return err
}

// serve answers a client's wish, or keeps one that has none waiting until the job has ended.
func (s *supervisor) serve(conn net.Conn) {
	defer context.AfterFunc(s.ended, func() { _ = conn.SetReadDeadline(time.Now()) })()
	var w wish
	err := json.NewDecoder(conn).Decode(&w)
	if err != nil {
		return
	}
	s.answering.RLock()
	defer s.answering.RUnlock()
	_ = json.NewEncoder(conn).Encode(s.grant(w)) // the client may have left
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
		_ = s.saveLocked() // the signal was sent all the same
	}
	return verdict{}
}
