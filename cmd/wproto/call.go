package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"

	"github.com/spf13/cobra"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
)

func callCommand(con *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "call METHOD [JSON] [flags] -- CMD...",
		Short: "Run one job and print its result as JSON",
		Example: `  wproto call add '{"a":2,"b":3}' -- php worker.php
  wproto call greet --arg name=Ada --arg times=2 -- php worker.php
  wproto call resize '{"width":200}' --blob image=in.jpg --save out.jpg -- php worker.php`,
	}
	flags := addPoolFlags(cmd).calling(cmd).sending(cmd)
	var c call
	f := cmd.Flags()
	f.BoolVar(&c.stream, "stream", false, "print each item as a JSON line, as it comes")
	named := f.StringArray("arg", nil, "pass a parameter as `NAME=VALUE`, or as NAME:=JSON; can be repeated")
	blobs := f.StringArray("blob", nil, "pass a file as a blob parameter, as `NAME=FILE`; - is stdin; can be repeated")
	f.StringVar(&c.save, "save", "", "write a blob result, or with --stream the blob items, to `FILE`; - is stdout")
	f.StringVar(&c.jobOutput, "job-output", "", "pass on what the job prints, or append it to a file: `live|FILE`")
	f.StringVar(&c.id, "id", "", "with --queue, give the job this `ID`; the same id submitted twice runs once")
	detach := addDetachFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		own, command, err := splitArgs(cmd, args, 1, "METHOD", "JSON")
		if err != nil {
			return err
		}
		cfg, err := flags.config(command, con)
		if err != nil {
			return err
		}
		if err := cmp.Or(detach.check(cmd, "stream", "save", "job-output"), c.check()); err != nil {
			return err
		}
		if cmd.Flags().Changed("id") && c.id == "" {
			return errors.New("--id is empty")
		}
		var params wproto.Payload
		if len(own) > 1 {
			params, err = argParams(own[1], *blobs, cfg.Limits.Line)
			if err != nil {
				return err
			}
		}
		c.method, c.params = own[0], params
		if len(*named)+len(*blobs) > 0 {
			c.members, err = newMembers(params)
			if err != nil {
				return err
			}
			if err := c.members.addArgs(*named); err != nil {
				return err
			}
			if err := c.members.addBlobs(*blobs, int64(cfg.Limits.Blob)); err != nil {
				return err
			}
			c.params = map[string]any(c.members)
		}
		if detach.on && flags.queue.on() {
			return c.enqueue(cfg, &flags.jobFlags)
		} else if detach.on {
			var methods []protocol.Method
			if c.members.unsettled() {
				methods, err = askMethods(cfg)
				if err != nil {
					return err
				}
			}
			c.members.settle(c.method, methods)
			return detach.start(cfg, &flags.jobFlags, c.method, c.params)
		}
		return c.run(con, cfg, &flags.jobFlags)
	}
	return cmd
}

// call is one job, and where its channels go.
type call struct {
	id        string
	method    string
	params    any
	members   members // the same map as params, if flags added to them
	stream    bool
	save      string
	jobOutput string
}

func (c *call) check() error {
	switch {
	case c.jobOutput == "capture":
		return errors.New("call's --job-output takes live or a file; write ./capture for a file of that name")
	case c.save == "-" && c.jobOutput == "live":
		return errors.New("--save - and --job-output live cannot share stdout")
	case c.save == "-" && isTerminal(os.Stdout):
		return errors.New("--save - writes raw bytes, and stdout is a terminal")
	}
	return nil
}

func (c *call) options(con *console, out *printer) (opts []wproto.Option) {
	if c.id != "" {
		opts = append(opts, wproto.WithID(c.id))
	}
	if isTerminal(con.file) {
		opts = append(opts, drawProgress(con))
	}
	if c.jobOutput == "live" {
		opts = append(opts, liveOutput(con, out))
	} else if c.jobOutput != "" {
		opts = append(opts, wproto.AppendOutput(c.jobOutput))
	}
	return opts
}

// values yields the job's items, or its result alone.
func (c *call) values(ctx context.Context, r wproto.Runner, opts []wproto.Option) iter.Seq2[wproto.Payload, error] {
	if c.stream {
		return wproto.Stream[wproto.Payload](ctx, r, c.method, c.params, opts...)
	}
	return func(yield func(wproto.Payload, error) bool) {
		yield(wproto.Call[wproto.Payload](ctx, r, c.method, c.params, opts...))
	}
}

// enqueue leaves the job on a queue.
func (c *call) enqueue(cfg spawner.Config, jobs *jobFlags) error {
	if jobs.retries > 0 {
		return errors.New("--retries on a queue needs a caller that stays, so it cannot be used with --detach")
	}
	c.members.settle(c.method, nil)
	req, err := wproto.NewRequest(c.method, c.params, wproto.WithID(c.id), wproto.WithTraceparent(jobs.traceparent))
	if err != nil {
		return failure(err)
	}
	return jobs.queue.enqueue(cfg, req)
}

func (c *call) run(con *console, cfg spawner.Config, jobs *jobFlags) (err error) {
	var file *saved
	if c.save != "" {
		file, err = openSaved(c.save) // before signals are caught, since a FIFO waits for its reader
		if err != nil {
			return failure(fmt.Errorf("--save %s: %w", c.save, err))
		}
		defer func() { _ = file.discard() }()
	}
	sig := watchSignals()
	pool, err := jobs.start(cfg, sig)
	if err != nil {
		return startFailure(err, sig)
	}
	defer pool.Close()
	c.members.settle(c.method, pool.Methods())
	context.AfterFunc(sig.term, pool.Close)
	context.AfterFunc(sig.first, func() {
		pool.Drain()
		if sig.term.Err() == nil {
			con.say("waiting for the job; press Ctrl-C again to stop it")
		}
	})

	ctx, abandon := context.WithCancel(context.Background())
	defer abandon()
	out := &printer{to: con.stdout(), broken: abandon}
	var jobErr, saveErr error
	for value, err := range c.values(ctx, pool, c.options(con, out)) {
		jobErr = err
		if err != nil {
			break
		}
		if file == nil {
			out.print(value)
			continue
		}
		saveErr = file.write(value)
		if saveErr != nil {
			break
		}
	}
	con.setStatus("")
	if file != nil && jobErr == nil && saveErr == nil {
		saveErr = file.keep()
	}
	if err := cmp.Or(out.close(), saveErr); err != nil {
		return writeFailure(err)
	}
	if jobErr != nil {
		// The worker's last log lines come before the report, unless its handler is still running.
		if !errors.Is(jobErr, wproto.ErrTimeout) {
			pool.Close()
		}
		con.say("%s", report(wire.AsError(jobErr, protocol.CodeInternal)))
	}
	switch {
	case sig.first.Err() != nil:
		return exitWith(exitInterrupted)
	case jobErr != nil:
		return exitWith(exitFailure)
	}
	return nil
}
