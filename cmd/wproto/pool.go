package main

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
)

// poolFlags is the part of a command line that describes a pool.
type poolFlags struct {
	jobFlags
	cmd      *cobra.Command
	cfg      spawner.Config
	maxLine  size
	maxBlob  size
	args     string
	logLevel string
	trace    bool

	workerless bool // the pool may have no worker command
}

// addProcessFlags declares the flags that say where CMD runs.
func addProcessFlags(cmd *cobra.Command) *poolFlags {
	p := &poolFlags{cmd: cmd, logLevel: "info", cfg: spawner.Config{
		Workers: 1, Queue: 10_000, Limits: protocol.Limits{}.OrDefault(), StartTimeout: 30 * time.Second, Grace: 2 * time.Second,
	}}
	p.backoff, p.retryOn = 100*time.Millisecond, []string{"failed", "crashed", "timeout"}
	p.maxLine, p.maxBlob = size(p.cfg.Limits.Line), size(p.cfg.Limits.Blob)
	cmd.DisableFlagsInUseLine = true
	f := cmd.Flags()
	f.StringVar(&p.cfg.Dir, "dir", "", "run CMD in the directory `DIR`")
	f.StringArrayVar(&p.cfg.Env, "env", nil, "add `NAME=VALUE` to CMD's environment; can be repeated")
	return p
}

// addCommandFlags declares the flags that a command shares with a worker.
func addCommandFlags(cmd *cobra.Command) *poolFlags {
	p, f := addProcessFlags(cmd), cmd.Flags()
	f.Var((*duration)(&p.cfg.Timeout), "timeout", "stop a job that has run for `TIME`, such as 30s")
	f.Var((*duration)(&p.cfg.Grace), "grace", "leave `TIME` between asking a job to stop, SIGTERM and SIGKILL")
	p.declare(cmd)
	return p
}

// addStartFlags adds the flags that bear on a worker's start.
func addStartFlags(cmd *cobra.Command, p *poolFlags) *poolFlags {
	f := cmd.Flags()
	f.StringVar(&p.args, "args", "", "give `JSON` to each worker's start-up hook")
	f.Var((*duration)(&p.cfg.StartTimeout), "start-timeout", "give a worker `TIME` to start")
	f.StringVar(&p.logLevel, "log-level", "info", "log from `LEVEL` up: trace, debug, info, warn, error or off")
	f.BoolVar(&p.trace, "trace", false, "show the wire, as --log-level trace does")
	return p
}

// addPoolFlags declares the flags for a pool of one worker.
func addPoolFlags(cmd *cobra.Command) *poolFlags {
	p, f := addStartFlags(cmd, addCommandFlags(cmd)), cmd.Flags()
	f.Var(&p.maxLine, "max-line", "refuse a request or a result of more than `SIZE`")
	f.IntVar(&p.cfg.Limits.Depth, "max-depth", p.cfg.Limits.Depth, "refuse JSON that nests deeper than `N`")
	f.Var(&p.maxBlob, "max-blob", "refuse a request, a result or an item with more than `SIZE` of blobs")
	f.Var((*size)(&p.cfg.MemoryLimit), "memory-limit", "kill a worker that uses more than `SIZE`, such as 1GiB, even during a job")
	f.BoolVar(&p.cfg.AllowCommands, "allow-commands", false, "let workers run commands, and name output files, with wproto's own rights")
	f.Var(&p.named, "pool", "start another pool, for nested jobs, as `'NAME=CMD ARGS'`; can be repeated")
	return p
}

// sized adds the flags for a pool that runs many jobs.
func (p *poolFlags) sized(cmd *cobra.Command) *poolFlags {
	f := cmd.Flags()
	f.IntVarP(&p.cfg.Workers, "workers", "j", runtime.GOMAXPROCS(0), "run `N` workers")
	f.IntVar(&p.cfg.StartWorkers, "start-workers", 0, "start only `N` workers at first, and the rest when jobs wait")
	f.IntVar(&p.cfg.Queue, "queue-size", p.cfg.Queue, "let `N` jobs wait for a worker")
	f.Var((*duration)(&p.cfg.QueueTimeout), "queue-timeout", "give up a job that has waited `TIME` for a worker")
	f.IntVar(&p.cfg.Recycle.Jobs, "max-jobs", 0, "replace a worker after about `N` jobs; 1 gives each job a fresh process")
	f.Var((*duration)(&p.cfg.Recycle.Age), "max-age", "replace a worker, between jobs, after about `TIME`")
	f.Var((*size)(&p.cfg.Recycle.Memory), "max-memory", "replace a worker, between jobs, once it uses more than `SIZE`, such as 256MiB")
	f.Var((*duration)(&p.cfg.IdleTimeout), "idle-timeout", "stop a worker that has had no job for `TIME`")
	f.IntVar(&p.cfg.MinWorkers, "min-workers", 0, "keep `N` workers in spite of --idle-timeout")
	return p
}

// calling adds the flags for a command that makes its own requests.
func (p *poolFlags) calling(cmd *cobra.Command) *poolFlags {
	cmd.Flags().StringVar(&p.traceparent, "traceparent", "", "pass the W3C trace context `VALUE` to each job")
	return p
}

// sending adds the flags for a command that can send its jobs to a queue.
func (p *poolFlags) sending(cmd *cobra.Command) *poolFlags {
	p.queue = addQueueFlags(cmd)
	return p
}

// config checks the flags, and returns the pool that they and the worker command describe.
func (p *poolFlags) config(command []string, con *console) (spawner.Config, error) {
	cfg := p.cfg
	cfg.Limits.Line, cfg.Limits.Blob = int(p.maxLine), int(p.maxBlob)
	if p.queue != nil {
		if err := p.queue.checkSender(command); err != nil {
			return cfg, err
		}
	}
	cfg.Command = command
	if len(command) == 0 && !p.workerless && !p.queue.on() {
		return cfg, errors.New("no worker command: put it after --, as in: -- php worker.php")
	}
	for _, flag := range []struct {
		name         string
		value, least int
	}{
		{"-j", cfg.Workers, 1}, {"--queue-size", cfg.Queue, 1}, {"--max-line", cfg.Limits.Line, 1}, {"--max-depth", cfg.Limits.Depth, 1},
		{"--max-blob", cfg.Limits.Blob, 1}, {"--retries", p.retries, 0}, {"--max-jobs", cfg.Recycle.Jobs, 0}, {"--min-workers", cfg.MinWorkers, 0},
	} {
		if flag.value < flag.least {
			return cfg, fmt.Errorf("%s must be at least %d, not %d", flag.name, flag.least, flag.value)
		}
	}
	if cfg.MinWorkers > cfg.Workers {
		return cfg, fmt.Errorf("--min-workers must be at most -j, which is %d, not %d", cfg.Workers, cfg.MinWorkers)
	}
	if p.cmd.Flags().Changed("start-workers") && (cfg.StartWorkers < 1 || cfg.StartWorkers > cfg.Workers) {
		return cfg, fmt.Errorf("--start-workers must be from 1 to -j, which is %d, not %d", cfg.Workers, cfg.StartWorkers)
	}
	if cfg.Grace == 0 || cfg.StartTimeout == 0 {
		return cfg, errors.New("--grace and --start-timeout must be more than 0")
	}
	if err := cmp.Or(p.check(), p.refuseIdle(command)); err != nil {
		return cfg, err
	}
	for _, entry := range cfg.Env {
		if strings.Index(entry, "=") < 1 {
			return cfg, fmt.Errorf("--env takes NAME=VALUE, not %q", entry)
		}
	}
	if p.args != "" {
		var args protocol.Payload
		if err := args.UnmarshalJSON([]byte(p.args)); err != nil {
			return cfg, fmt.Errorf("--args is not JSON: %w", err)
		}
		cfg.Args = args
	}
	level := hclog.LevelFromString(p.logLevel)
	if level == hclog.NoLevel {
		return cfg, fmt.Errorf("--log-level takes trace, debug, info, warn, error or off, not %q", p.logLevel)
	}
	if p.trace {
		level = hclog.Trace
	}
	cfg.Logger = hclog.New(&hclog.LoggerOptions{Level: level, Output: con})
	return cfg, nil
}

// workerFlags have an effect only on workers.
var workerFlags = []string{
	"args", "start-timeout", "start-workers", "memory-limit", "allow-commands",
	"max-jobs", "max-age", "max-memory", "idle-timeout", "min-workers",
}

// refuseIdle fails for a flag that would have no effect with this worker command and the other flags.
func (p *poolFlags) refuseIdle(command []string) error {
	var errs []error
	refuse := func(when bool, why string, names ...string) {
		if when {
			errs = append(errs, refuseFlags(p.cmd, why, names...))
		}
	}
	refuse(p.queue.on(), "cannot be used with --queue", workerFlags...)
	refuse(len(command) == 0, "is for the workers of the command after --, and there is none", "args")
	refuse(len(command) == 0 && len(p.named) == 0, "is for workers, and there is no worker command", workerFlags...)
	refuse(!p.cmd.Flags().Changed("retries"), "needs --retries", "backoff", "retry-on")
	refuse(!p.cmd.Flags().Changed("idle-timeout"), "needs --idle-timeout", "min-workers")
	return cmp.Or(errs...)
}

// parse is config for a command that has no arguments of its own.
func (p *poolFlags) parse(cmd *cobra.Command, args []string, con *console) (spawner.Config, error) {
	_, command, err := splitArgs(cmd, args, 0)
	if err != nil {
		return spawner.Config{}, err
	}
	return p.config(command, con)
}

// commandConfig is parse for a pool without workers. It also returns the job that runs the command.
func (p *poolFlags) commandConfig(cmd *cobra.Command, args []string, con *console) (cfg spawner.Config, job wproto.Command, err error) {
	if len(args) == 0 {
		return cfg, job, errors.New("no command: put it after --, as in: -- gzip file")
	}
	cfg, err = p.parse(cmd, args, con)
	if err != nil {
		return cfg, job, err
	}
	job = wproto.Command{Args: cfg.Command, Dir: cfg.Dir, Env: cfg.Env}
	cfg.Command, cfg.Dir, cfg.Env = nil, "", nil
	return cfg, job, nil
}
