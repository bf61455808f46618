package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner"
	"github.com/wproto/wproto/spawner/detached"
)

// detachFlags is the part of a command line that hands its job to a supervisor.
type detachFlags struct {
	on, json bool
	log      string
}

func addDetachFlags(cmd *cobra.Command) *detachFlags {
	d := &detachFlags{}
	f := cmd.Flags()
	f.BoolVar(&d.on, "detach", false, "leave the job running, and print its id for ps, wait, logs and kill")
	f.StringVar(&d.log, "log", "", "with --detach, append the job's output to `FILE`")
	f.BoolVar(&d.json, "json", false, "with --detach, print the job as JSON, with its pid and log")
	return d
}

// check refuses flags that make no sense together. The attached ones need a starter that stays.
func (d *detachFlags) check(cmd *cobra.Command, attached ...string) error {
	switch {
	case d.on && d.log == "-":
		return errors.New("--log takes a file, since a detached job has no stdout; write ./- for a file of that name")
	case d.on:
		return refuseFlags(cmd, "cannot be used with --detach", append(attached, "pool", "trace", "log-level")...)
	case d.json || d.log != "":
		return errors.New("--log and --json need --detach")
	}
	return nil
}

// start detaches a job and prints it.
func (d *detachFlags) start(cfg spawner.Config, jobs *jobFlags, method string, params any) error {
	req, err := wproto.NewRequest(method, params, wproto.WithTraceparent(jobs.traceparent))
	if err != nil {
		return failure(err)
	}
	store, err := detached.Open("")
	if err != nil {
		return failure(err)
	}
	cfg.Logger = nil // the job has its own log
	spec := detached.Spec{Request: req, Config: cfg, Log: d.log}
	if jobs.retries > 0 {
		spec.Retry = new(jobs.policy())
	}
	sig := watchSignals()
	job, err := store.Start(sig.first, spec)
	if e, ok := errors.AsType[*wproto.Error](err); ok && method == wproto.RunCommand {
		return exitAs(e)
	} else if err != nil {
		return startFailure(err, sig)
	}
	line := job.ID + "\n"
	if d.json {
		line = jobJSON(job)
	}
	if _, err := os.Stdout.WriteString(line); err != nil {
		return failure(fmt.Errorf("job %s has started, but its id cannot be written: %w", job.ID, err))
	}
	return nil
}
