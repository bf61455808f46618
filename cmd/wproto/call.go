package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/peer"
	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
)

func callCommand(con *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "call METHOD [JSON] [flags] -- CMD...",
		Short:   "Run one job and print its result as JSON",
		Example: `  wproto call add '{"a":2,"b":3}' -- php worker.php`,
	}
	flags := addPoolFlags(cmd).calling(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		own, command, err := splitArgs(cmd, args, 1, "METHOD", "JSON")
		if err != nil {
			return err
		}
		cfg, err := flags.config(command, con)
		if err != nil {
			return err
		}
		var params wproto.Payload
		if len(own) > 1 {
			var bad *wproto.Error
			if params, bad = jsonParams([]byte(own[1])); bad != nil {
				return bad
			}
		}
		return runCall(con, cfg, &flags.jobFlags, own[0], params)
	}
	return cmd
}

func runCall(con *console, cfg spawner.Config, jobs *jobFlags, method string, params wproto.Payload) error {
	sig := watchSignals()
	pool, err := jobs.start(cfg, sig)
	if err != nil {
		return startFailure(err, sig)
	}
	defer pool.close()
	context.AfterFunc(sig.term, pool.close)
	context.AfterFunc(sig.first, func() {
		if sig.term.Err() == nil {
			con.say("waiting for the job; press Ctrl-C again to stop it")
		}
	})

	result, err := wproto.Call[wproto.Payload](context.Background(), pool, method, params)
	if err != nil {
		// The worker's last log lines come before the report, unless its handler is still running.
		if !errors.Is(err, wproto.ErrTimeout) {
			pool.close()
		}
		con.say("%s", report(peer.AsError(err, protocol.CodeInternal)))
	} else if _, err := fmt.Fprintf(con.stdout(), "%s\n", result.JSON()); err != nil {
		return writeFailure(err)
	}
	switch {
	case sig.first.Err() != nil:
		return exitWith(exitInterrupted)
	case err != nil:
		return exitWith(exitFailure)
	}
	return nil
}

// report describes a job that did not complete.
func report(e *wproto.Error) string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s (%d): ", e.Status(), e.Code)
	for link := e; link != nil; link = link.Cause {
		if link != e {
			b.WriteString("\ncaused by: ")
		}
		if link.Type != "" {
			b.WriteString(link.Type + ": ")
		}
		b.WriteString(link.Message)
		if link.File != "" {
			fmt.Fprintf(&b, "\n  at %s:%d", link.File, link.Line)
		}
	}
	if e.Details.Size() > 0 {
		fmt.Fprintf(&b, "\ndetails: %s", e.Details)
	}
	if stderr := strings.TrimSpace(e.Stderr); stderr != "" {
		b.WriteString("\nstderr:\n  " + strings.ReplaceAll(stderr, "\n", "\n  "))
	}
	return b.String()
}
