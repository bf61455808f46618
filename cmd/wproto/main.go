// Command wproto runs jobs in worker processes from the shell. docs/cli.md is its manual.
package main

import (
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/wproto/wproto/internal/proc"
	"github.com/wproto/wproto/internal/wire"
)

func main() {
	con := newConsole(os.Stderr)
	if err := proc.HideInherited(); err != nil {
		con.say("workers may inherit open files: %v", err)
	}
	// A closed stdout becomes a write error, so that workers are stopped in order. Ignore would pass on to them.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	root := &cobra.Command{
		Use:     "wproto",
		Short:   "Run jobs in worker processes of any language",
		Version: buildVersion(),
		Example: `  wproto init php hello
  wproto describe -- php worker.php
  wproto call add --arg a=2 --arg b=3 -- php worker.php
  wproto map add --input pairs.jsonl -- php worker.php`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(callCommand(con), describeCommand(con), mapCommand(con), runCommand(con), serveCommand(con), conformanceCommand())
	root.AddCommand(consumeCommand(con), initCommand(con))
	root.AddCommand(detachedCommands(con)...)
	broken := make(chan error, 1) // the help drops its write errors
	root.SetOut(reporting{os.Stdout, broken})
	addCompletion(root)

	cmd, err := root.ExecuteC()
	if len(broken) > 0 {
		err = writeFailure(<-broken)
	}
	if exit, ok := errors.AsType[*wire.ExitError](err); ok {
		if !errors.Is(err, errReported) {
			con.say("%v", err)
		}
		os.Exit(exit.Status)
	} else if err != nil {
		con.say("%v\nUsage: %s\nRun '%s --help' for more.", err, cmd.UseLine(), cmd.CommandPath())
		os.Exit(exitUsage)
	}
}
