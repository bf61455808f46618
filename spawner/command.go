package spawner

import (
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/jsonx"
	"github.com/wproto/wproto/internal/peer"
	"github.com/wproto/wproto/internal/proc"
	"github.com/wproto/wproto/protocol"
)

// commandID is the wire id of the one job that a command's member has.
const commandID = 1

// command is the executor for one command job. Its member retires from birth, so it counts toward the pool's size, but
// is neither sent another job nor replaced.
type command struct {
	wproto.Command
	input  *wproto.Input
	job    *wproto.Driver
	output bool // it is the job's own

	mu        sync.Mutex
	begun     bool // too late to take back
	takenBack bool
	process   *proc.Process
	pending   []syscall.Signal // that came while it was being started
}

func parseCommand(params wproto.Payload) (*wproto.Command, *wproto.Error) {
	var c wproto.Command
	data, blobs := params.Parts()
	err := jsonx.UnmarshalBlobs(data, blobs, &c, jsonx.Known)
	if err == nil && (len(c.Args) == 0 || c.Args[0] == "") {
		err = errors.New("args must name a program")
	}
	if i := slices.IndexFunc(c.Env, func(entry string) bool { return strings.Index(entry, "=") < 1 }); i >= 0 {
		err = fmt.Errorf("env takes NAME=value, not %q", c.Env[i])
	}
	if err != nil {
		return nil, peer.Errorf(protocol.CodeInvalidParams, "invalid params for a command: %v", err)
	}
	return &c, nil
}

// addCommand returns a member for t, and has it run once t has been staged on it.
func (s *scheduler) addCommand(t *task) *member {
	c := &command{Command: *t.command, input: t.req.Input, job: &t.Driver, output: t.output}
	m := &member{state: retiring, exec: c, traits: &traits{slots: 1, command: true}, gen: s.gen, born: s.now, stale: true}
	s.members = append(s.members, m)
	go func() {
		outcome := c.execute(&s.cfg, s.notes, func(pid int) {
			s.lock()
			defer s.unlock()
			m.pid = pid
			s.begin(m, m.sent[0])
		})
		s.lock()
		defer s.unlock()
		if e := outcome.Error; e != nil && m.killedFor != "" {
			e.Message += ": " + m.killedFor
		} else if e != nil && m.nextSignal != 0 { // however it chose to end, it was stopped
			e.Code = protocol.CodeCrashed
		}
		if len(m.sent) > 0 {
			t := m.remove(0)
			s.finish(t, m.judge(t, outcome))
		}
		s.forget(m)
	}()
	return m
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
		process.Signal(sig)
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
	e := peer.Errorf(protocol.CodeUnavailable, "command %q did not start: %v", c.Args[0], err)
	if e.ExitCode = new(126); errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		e.ExitCode = new(127)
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

func (c *command) signal(sig syscall.Signal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.process == nil {
		c.pending = append(c.pending, sig)
	} else {
		c.process.Signal(sig)
	}
}

func (c *command) memory() int64 {
	c.mu.Lock()
	process := c.process
	c.mu.Unlock()
	if process == nil {
		return 0
	}
	return proc.Memory(process.PID)
}

// A command has no wire.
func (*command) flush()                          {}
func (*command) poll(func() bool, time.Duration) {}
func (*command) cancel(uint64)                   {}
func (*command) stalled(uint64) bool             { return false }
func (*command) midJob(int) bool                 { return true }
func (*command) closeInput()                     {}
