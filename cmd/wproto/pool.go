package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
)

// poolFlags is the part of a command line that describes a pool.
type poolFlags struct {
	cfg      spawner.Config
	args     string
	logLevel string
	trace    bool
}

// addPoolFlags declares the flags for a pool of one worker.
func addPoolFlags(cmd *cobra.Command) *poolFlags {
	p := &poolFlags{cfg: spawner.Config{Workers: 1, Queue: 10_000, Limits: protocol.Limits{}.OrDefault()}}
	cmd.DisableFlagsInUseLine = true
	f := cmd.Flags()
	f.StringVar(&p.cfg.Dir, "dir", "", "run workers in the directory `DIR`")
	f.StringArrayVar(&p.cfg.Env, "env", nil, "add `NAME=VALUE` to the workers' environment; can be repeated")
	f.StringVar(&p.args, "args", "", "give `JSON` to each worker's start-up hook")
	f.IntVar(&p.cfg.Limits.Line, "max-line", p.cfg.Limits.Line, "refuse a request or a result of more than `BYTES`")
	f.IntVar(&p.cfg.Limits.Depth, "max-depth", p.cfg.Limits.Depth, "refuse JSON that nests deeper than `N`")
	f.StringVar(&p.logLevel, "log-level", "info", "log from `LEVEL` up: trace, debug, info, warn, error or off")
	f.BoolVar(&p.trace, "trace", false, "show the wire, as --log-level trace does")
	return p
}

// sized adds the flags for a pool that runs many jobs.
func (p *poolFlags) sized(cmd *cobra.Command) *poolFlags {
	f := cmd.Flags()
	f.IntVarP(&p.cfg.Workers, "workers", "j", runtime.GOMAXPROCS(0), "run `N` workers")
	f.IntVar(&p.cfg.Queue, "queue-size", p.cfg.Queue, "let `N` jobs wait for a worker")
	return p
}

// config checks the flags, and returns the pool that they and the worker command describe.
func (p *poolFlags) config(command []string, con *console) (spawner.Config, error) {
	cfg := p.cfg
	if cfg.Command = command; len(command) == 0 {
		return cfg, errors.New("no worker command: put it after --, as in: -- php worker.php")
	}
	for _, flag := range []struct {
		name  string
		value int
	}{{"-j", cfg.Workers}, {"--queue-size", cfg.Queue}, {"--max-line", cfg.Limits.Line}, {"--max-depth", cfg.Limits.Depth}} {
		if flag.value < 1 {
			return cfg, fmt.Errorf("%s must be at least 1, not %d", flag.name, flag.value)
		}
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

// splitArgs parts a command's own arguments, of which the first least must be given, from the worker command.
func splitArgs(cmd *cobra.Command, args []string, least int, names ...string) (own, command []string, err error) {
	dash := cmd.ArgsLenAtDash()
	if dash < 0 {
		dash = len(args)
	}
	if dash < least {
		return nil, nil, fmt.Errorf("%s is missing", names[dash])
	}
	if dash > len(names) {
		return nil, nil, fmt.Errorf("unexpected argument %q: the worker command goes after --", args[len(names)])
	}
	return args[:dash], args[dash:], nil
}

// startPool starts the pool of call or map. The first signal gives up the start, and the second closes the pool.
func startPool(cfg spawner.Config, sig *signals) (*spawner.Pool, error) {
	pool, err := spawner.NewPool(sig.first, cfg)
	if err != nil && sig.first.Err() != nil {
		return nil, exitWith(exitInterrupted)
	} else if err != nil {
		return nil, failure(err)
	}
	context.AfterFunc(sig.second, func() { _ = pool.Close() })
	return pool, nil
}
