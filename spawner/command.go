package spawner

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/jsonx"
	"github.com/wproto/wproto/internal/proc"
	"github.com/wproto/wproto/internal/runner"
	"github.com/wproto/wproto/internal/sched"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// command is the process of one command job.
type command struct {
	wproto.Command
	input   *wproto.Input
	job     *runner.Driver
	output  bool          // it is the job's own
	process *proc.Process // set before the scheduler hears that it is ready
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

// runCommand is the goroutine of a worker that is one command.
func (w *worker) runCommand(c *command) {
	p := w.pool
	outcome := c.execute(&p.cfg, p.notes, func() {
		p.lock()
		defer p.unlock()
		w.process = c
		p.sched.Ready(w.Worker, sched.Traits{PID: c.process.PID})
	})
	p.lock()
	defer p.unlock()
	p.sched.CommandEnded(w.Worker, outcome)
}

func (c *command) execute(cfg *Config, notes *notes, started func()) wproto.Outcome {
	dir := c.Dir
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(cfg.Dir, dir)
	}
	spec, err := resolve(c.Args, dir, append(cfg.Env[:len(cfg.Env):len(cfg.Env)], c.Env...))
	if err != nil {
		return c.refused(err)
	}
	spec.Terminal = c.Terminal != nil
	if c.ClearEnv {
		spec.Env = (&exec.Cmd{Env: append([]string{}, c.Env...)}).Environ()
	}
	streams, err := c.connect(notes)
	if err != nil {
		return c.refused(err)
	}
	defer streams.close()
	process, err := proc.Start(spec, streams.theirs[:]...)
	streams.handedOver()
	if err != nil {
		return c.refused(err)
	}

	c.process = process
	started()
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

func (c *command) signal(sig syscall.Signal) error { return c.process.Signal(sig) }
func (c *command) memory() int64                   { return c.process.Memory() }
func (c *command) unread() bool                    { return c.process.Exited() }
