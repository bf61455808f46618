package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/spawner/detached"
)

func waitCommand(con *console) *cobra.Command {
	var asJSON bool
	var limit time.Duration
	limited := func(cmd *cobra.Command) (context.Context, context.CancelFunc) {
		if cmd.Flags().Changed("timeout") {
			return context.WithTimeout(cmd.Context(), limit)
		}
		return context.WithCancel(cmd.Context())
	}
	cmd := storeCommand("wait ID", "Wait for a detached job, and exit as it did", `  id=$(wproto run --detach -- make release)
  wproto wait "$id" --timeout 10m`, cobra.ExactArgs(1), func(cmd *cobra.Command, store *detached.Store, ids []string) error {
		ctx, cancel := limited(cmd)
		defer cancel()
		job, err := store.Wait(ctx, ids[0])
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return failure(err)
		}
		if job.Done() && job.Unsaved != "" {
			con.say("%s; its supervisor holds the outcome until there is room", job.Unsaved)
		}
		return waited{
			done: job.Done(), outcome: job.Outcome, command: job.Method == wproto.RunCommand,
			pending: fmt.Sprintf("job %s is still %s", job.ID, job.Status), json: func() string { return jobJSON(job) },
		}.end(con, asJSON)
	})
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the job as JSON")
	cmd.Flags().Var((*duration)(&limit), "timeout", "exit with 75 after `TIME`, and leave the job running")
	return orOnQueue(cmd, func(q *queueFlags, id string) error {
		ctx, cancel := limited(cmd)
		defer cancel()
		return q.wait(ctx, con, id, asJSON)
	})
}

// waited is what wait has found, among the detached jobs or on a queue.
type waited struct {
	done    bool
	outcome wproto.Outcome
	command bool   // so there is no result to print
	pending string // what to say if it is not done
	json    func() string
}

// end prints the job, and ends wait as the job ended.
func (w waited) end(con *console, asJSON bool) (err error) {
	switch {
	case asJSON:
		err = con.show(w.json())
	case !w.done:
		con.say("%s", w.pending)
	case w.outcome.Error != nil:
		con.say("%s", report(w.outcome.Error))
	case !w.command:
		err = con.show(w.outcome.Result.String() + "\n")
	}
	switch {
	case err == nil && !w.done:
		return exitWith(exitStillRunning)
	case err == nil && w.outcome.Error != nil:
		return exitWith(max(exitFailure, wire.ExitStatus(exitAs(w.outcome.Error)))) // a worker can crash with status 0
	}
	return err
}
