package spawner

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/jsonx"
	"github.com/wproto/wproto/internal/proc"
	"github.com/wproto/wproto/internal/runner"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// commandID is the wire id of the one job that a command's member has.
const commandID = 1

// command is the executor for one command job. Its member retires from birth, so it counts toward the pool's size, but
// is neither sent another job nor replaced.
type command struct {
	wproto.Command
	input  *wproto.Input
	job    *runner.Driver
	output bool // it is the job's own

	mu        sync.Mutex
	begun     bool // too late to take back
	takenBack bool
	process   *proc.Process
	pending   []syscall.Signal // that came while it was being started
}

func parseCommand(req *wproto.Request) (*wproto.Command, *wproto.Error) {
	var c wproto.Command
	data, blobs := wire.Parts(req.Params)
	err := jsonx.UnmarshalBlobs(data, blobs, &c, jsonx.Known)
	if err == nil && (len(c.Args) == 0 || c.Args[0] == "") {
		err = errors.New("args must name a program")
	}
	if err == nil && c.Terminal == nil && req.Input != nil && req.Input.Resize != nil {
		err = errors.New("it has no terminal to resize")
	}
	if err := cmp.Or(err, checkEnv(c.Env)); err != nil {
		return nil, wire.Errorf(protocol.CodeInvalidParams, "invalid params for a command: %v", err)
	}
	return &c, nil
}

// addCommand returns a member for t, and has it run once t has been staged on it.
func (s *scheduler) addCommand(t *task) *member {
	c := &command{Command: *t.command, input: t.req.Input, job: &t.Driver, output: t.output}
	m := &member{state: retiring, exec: c, traits: &traits{slots: 1, command: true}, gen: s.gen, born: s.now, stale: true}
	s.members = append(s.members, m)
	alone := s.commands.add()
	go func() {
		outcome := c.execute(&s.cfg, s.notes, func(pid int) {
			s.lock()
			defer s.unlock()
			m.pid = pid
			s.begin(m, m.sent[0])
		})
		s.commandEnded(m, outcome, alone)
	}()
	return m
}

// commandEnded settles a command's job.
func (s *scheduler) commandEnded(m *member, outcome wproto.Outcome, alone func() bool) {
	s.lock()
	defer s.unlock()
	defer s.forget(m)
	e := outcome.Error
	noRoom := e != nil && e.Code == protocol.CodeNoWorker
	worthAnotherTry := noRoom && !alone()
	s.commands.remove(noRoom)
	if len(m.sent) == 0 { // it was taken back
		return
	}
	t := m.remove(0)
	switch {
	case worthAnotherTry:
		s.requeue(t, nil)
		return
	case e == nil && t.timedOut:
		outcome.Error = t.verdict
	case e != nil && m.killedFor != "":
		e.Message += ": " + m.killedFor
	case e != nil && m.nextSignal != 0: // however it chose to end, it was stopped
		e.Code = protocol.CodeCrashed
	}
	s.finish(t, m.judge(t, outcome))
}

func (c *command) execute(cfg *Config, notes *notes, started func(pid int)) wproto.Outcome {
	c.mu.Lock()
	c.begun = !c.takenBack
	c.mu.Unlock()
	if !c.begun {
		return wproto.Outcome{}
	}
	dir := c.Dir
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(cfg.Dir, dir)
	}
	spec, err := resolve(c.Args, dir, append(cfg.Env[:len(cfg.Env):len(cfg.Env)], c.Env...))
	if err != nil {
		return c.refused(err)
	}
	if spec.Terminal = c.Terminal != nil; c.ClearEnv {
		spec.Env = (&exec.Cmd{Env: append([]string{}, c.Env...)}).Environ()
	}
	streams, err := c.connect(notes)
	if err != nil {
		return c.refused(err)
	}
	defer streams.close()
	process, err := proc.Start(spec, streams.theirs[:]...)
	if streams.handedOver(); err != nil {
		return c.refused(err)
	}

	c.mu.Lock()
	c.process = process
	for _, sig := range c.pending {
		_ = process.Signal(sig) // it may have ended already
	}
	c.mu.Unlock()
	started(process.PID)
	streams.flow(process.PID)
	exit := process.Wait()
	stderr := streams.finish()
	if exit == (proc.Exit{}) {
		return wproto.Outcome{}
	}
	e := exitError(fmt.Sprintf("command %q", c.Args[0]), process.PID, exit, stderr)
	if exit.Signal == 0 {
		e.Code = protocol.CodeHandler
	}
	return wproto.Outcome{Error: e}
}

func (c *command) refused(err error) wproto.Outcome {
	e := wire.Errorf(protocol.CodeUnavailable, "command %q did not start: %v", c.Args[0], proc.NameLimit(err))
	switch {
	case proc.Exhausted(err):
		e.Code = protocol.CodeNoWorker
	case errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist):
		e.ExitCode = new(127)
	default:
		e.ExitCode = new(126)
	}
	return wproto.Outcome{Error: e}
}

func (c *command) send(tasks []*task) int {
	tasks[0].wireID = commandID
	return 1
}

func (c *command) takeBack() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.takenBack = !c.begun; c.takenBack {
		return commandID
	}
	return 0
}

func (c *command) signal(sig syscall.Signal) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.process == nil {
		c.pending = append(c.pending, sig)
		return nil
	}
	return c.process.Signal(sig)
}

// started returns the command's process, or nil if it has none yet.
func (c *command) started() *proc.Process {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.process
}

func (c *command) memory() int64 {
	if process := c.started(); process != nil {
		return process.Memory()
	}
	return 0
}

func (c *command) unread() bool {
	process := c.started()
	return process != nil && process.Exited()
}

// A command has no wire.
func (*command) flush()                          {}
func (*command) poll(func() bool, time.Duration) {}
func (*command) cancel(uint64)                   {}
func (*command) stalled(uint64) bool             { return false }
func (*command) midJob(int) bool                 { return true }
func (*command) closeInput()                     {}
