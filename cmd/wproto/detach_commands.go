package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/wproto/wproto/spawner/detached"
)

func detachedCommands(con *console) []*cobra.Command {
	return []*cobra.Command{psCommand(con), waitCommand(con), logsCommand(con), killCommand(con)}
}

// storeCommand makes a command that works on the user's detached jobs.
func storeCommand(use, short, example string, args cobra.PositionalArgs, run func(*cobra.Command, *detached.Store, []string) error) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Example: example, Args: args, ValidArgsFunction: completeJobID, RunE: func(cmd *cobra.Command, args []string) error {
		store, err := detached.Open("")
		if err != nil {
			return failure(err)
		}
		return run(cmd, store, args)
	}}
}

// orOnQueue lets a store command take a queue's flags. With them it calls run, and leaves the store alone.
func orOnQueue(cmd *cobra.Command, run func(q *queueFlags, id string) error) *cobra.Command {
	queue, local := addQueueFlags(cmd), cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, ids []string) error {
		if err := queue.check("signal"); err != nil {
			return err
		} else if queue.on() {
			return run(queue, ids[0])
		}
		return local(cmd, ids)
	}
	return cmd
}

func psCommand(con *console) *cobra.Command {
	var asJSON bool
	cmd := storeCommand("ps [ID]", "List detached jobs", `  wproto ps
  wproto ps --json | jq -r .id`, cobra.MaximumNArgs(1), func(_ *cobra.Command, store *detached.Store, ids []string) error {
		var jobs []detached.Job
		var unread error
		if len(ids) == 0 && asJSON {
			jobs, unread = store.List()
		} else if len(ids) == 0 {
			jobs, unread = store.ListBrief()
		} else if job, err := store.Get(ids[0]); err != nil {
			return failure(err)
		} else {
			jobs = append(jobs, job)
		}
		format := jobTable
		if asJSON {
			format = jobJSON
		}
		err := con.show(format(jobs...))
		if err != nil || unread == nil {
			return err
		}
		return failure(unread)
	})
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a job")
	return cmd
}

func logsCommand(con *console) *cobra.Command {
	var follow bool
	cmd := storeCommand("logs ID", "Print a detached job's output", `  wproto logs "$id" --follow`, cobra.ExactArgs(1), func(cmd *cobra.Command, store *detached.Store, ids []string) error {
		job, err := store.Get(ids[0])
		if err != nil {
			return failure(err)
		}
		log, err := os.Open(job.Log)
		if err != nil {
			return failure(err)
		}
		defer func() { _ = log.Close() }()
		out := con.stdout()
		if isTerminal(os.Stdout) {
			out = transform.NewWriter(out, unicode.UTF8.NewDecoder())
		}
		ended := make(chan error, 1)
		if follow {
			go func() {
				_, err := store.Wait(cmd.Context(), job.ID)
				ended <- err
			}()
		}
		for grown := time.Tick(50 * time.Millisecond); ; {
			if _, err := io.Copy(out, log); err != nil {
				return writeFailure(err)
			} else if !follow {
				return nil
			}
			select {
			case <-grown:
			case err := <-ended:
				follow = false
				if err != nil {
					return failure(err)
				}
			}
		}
	})
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on printing until the job has ended")
	return cmd
}

func killCommand(con *console) *cobra.Command {
	var name string
	cmd := storeCommand("kill ID", "Cancel a detached job, or send it a signal", `  wproto kill "$id"
  wproto kill "$id" --signal HUP`, cobra.ExactArgs(1), func(cmd *cobra.Command, store *detached.Store, ids []string) (err error) {
		if !cmd.Flags().Changed("signal") {
			err = store.Cancel(cmd.Context(), ids[0])
		} else if sig := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG")); sig != 0 {
			err = store.Signal(cmd.Context(), ids[0], sig)
		} else {
			return fmt.Errorf("--signal takes a name such as TERM or SIGUSR1, not %q", name)
		}
		if err != nil {
			return failure(err)
		}
		return nil
	})
	cmd.Flags().StringVarP(&name, "signal", "s", "", "only send the signal `NAME`, such as HUP, STOP or CONT")
	return orOnQueue(cmd, func(q *queueFlags, id string) error { return q.kill(con, id) })
}
