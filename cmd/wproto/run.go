package main

import (
	"context"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/wproto/wproto"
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
	command := &foreground{pool: pool, terminal: pty, skipBackoff: stopRetrying}
	command.input, err = os.Stdin.Seek(0, io.SeekCurrent)
	if err != nil {
		command.input = -1
	}
	tries := &attempts{runner: command}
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
			err := tries.latest().Signal(number)
			if err != nil {
				missed = number
				job.Cancel()
			}
			_ = tries.latest().Resume() // a stopped command would not act on it; one that has ended need not
		case err := <-broken:
			stopRetrying()
			return writeFailure(err)
		case <-job.Done():
			outcome, done := tries.latest().Outcome()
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

// foreground is the Runner for the attempts of a command that stands in run's place.
type foreground struct {
	pool     *spawner.Pool
	input    int64       // where stdin stood at first, or -1 if it cannot go back there
	terminal bool        // the keys reach the command's terminal, and no signal comes here
	last     *wproto.Job // the attempt before

	skipBackoff func() // ends the wait for an attempt that would be refused
}

// Submit implements wproto.Runner, for one attempt at a time.
func (f *foreground) Submit(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	if f.last != nil && f.terminal && endedByKey(f.last) {
		return nil, errStopping
	}
	if f.last != nil && f.input >= 0 {
		_, _ = os.Stdin.Seek(f.input, io.SeekStart) // it has stood there
	}
	job, err := f.pool.Submit(ctx, req)
	if err != nil {
		return nil, err
	}
	f.last = job
	job.OnDone(func() {
		if f.terminal && endedByKey(job) {
			f.skipBackoff()
		}
	})
	return job, nil
}

// endedByKey reports whether a command has ended as Ctrl-C or Ctrl-\ ends one.
func endedByKey(job *wproto.Job) bool {
	outcome, _ := job.Outcome()
	status := wire.ExitStatus(exitAs(outcome.Err()))
	return status == exitInterrupted || status == exitSignal+int(syscall.SIGQUIT)
}
