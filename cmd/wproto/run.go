package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/submit"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/spawner"
)

func runCommand(con *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] -- CMD...",
		Short: "Run one command, and exit as it did",
		Example: `  wproto run --timeout 30s --retries 2 -- ./backup.sh
  wproto run --pty -- top`,
	}
	flags := addCommandFlags(cmd)
	pty := cmd.Flags().Bool("pty", false, "give the command a terminal")
	detach := addDetachFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cfg, params, err := flags.commandConfig(cmd, args, con)
		if err != nil {
			return err
		}
		if err := detach.check(cmd, "pty"); err != nil {
			return err
		} else if detach.on {
			return detach.start(cfg, &flags.jobFlags, wproto.RunCommand, params)
		}
		return runOne(cfg, &flags.jobFlags, params, *pty)
	}
	return cmd
}

func runOne(cfg spawner.Config, jobs *jobFlags, params wproto.Command, pty bool) error {
	received := make(chan os.Signal, 8)
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT} {
		if !signal.Ignored(sig) { // under nohup, the command ignores it too
			signal.Notify(received, sig)
		}
	}
	retrying, stopRetrying := context.WithCancel(context.Background())
	defer stopRetrying()
	broken := make(chan error, 1)
	opts := []wproto.Option{wproto.WithStdin(os.Stdin), wproto.WithOutput(reporting{os.Stdout, broken}, reporting{os.Stderr, broken})}
	if pty {
		restore, err := makeRaw(os.Stdin)
		if err != nil {
			return failure(err)
		}
		defer restore()
		opts = append(opts, followTerminal(&params)...)
	}
	pool, err := spawner.NewPool(retrying, cfg)
	if err != nil {
		return failure(err)
	}
	defer pool.Close()
	interrupted := func(job *wproto.Job) bool { return pty && endedByKey(job) } // the keys reach its terminal, and no signal comes here
	tries := submit.NewAttempts(submit.Foreground(pool, os.Stdin, interrupted, stopRetrying))
	job, err := wproto.Submit(retrying, wproto.Retry(tries, jobs.policy()), wproto.RunCommand, params, opts...)
	if err != nil {
		return failure(err)
	}

	var missed syscall.Signal // came while no command was running
	for {
		select {
		case sig := <-received:
			stopRetrying()
			number, _ := sig.(syscall.Signal)
			err := tries.Latest().Signal(number)
			if err != nil {
				missed = number
				job.Cancel()
			}
			_ = tries.Latest().Resume() // a stopped command would not act on it; one that has ended need not
		case err := <-broken:
			stopRetrying()
			return writeFailure(err)
		case <-job.Done():
			outcome, done := tries.Latest().Outcome()
			switch {
			case len(broken) > 0:
				return writeFailure(<-broken)
			case !done || missed != 0 && outcome.Error != nil:
				return exitWith(exitSignal + int(missed))
			}
			return exitAs(outcome.Err())
		}
	}
}

// endedByKey reports whether a command has ended as Ctrl-C or Ctrl-\ ends one.
func endedByKey(job *wproto.Job) bool {
	outcome, _ := job.Outcome()
	status := wire.ExitStatus(exitAs(outcome.Err()))
	return status == exitInterrupted || status == exitSignal+int(syscall.SIGQUIT)
}
