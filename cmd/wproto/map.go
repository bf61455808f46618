package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/peer"
	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
)

func mapCommand(con *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "map METHOD [flags] -- CMD...",
		Short: "Run one job for each line of input, and print the outcomes in order",
		Example: `  wproto map add --input pairs.jsonl -- php worker.php
  find . -name '*.jpg' | wproto map resize --lines path -j 8 -- php worker.php`,
	}
	flags := addPoolFlags(cmd).sized(cmd).calling(cmd)
	path := cmd.Flags().String("input", "-", "read `FILE`; - is stdin")
	name := cmd.Flags().String("lines", "", "read plain text, and pass each line as the parameter `NAME`")
	jobOutput := cmd.Flags().String("job-output", "", "add what each job prints to its line, in base64, or append it to a file: `capture|FILE`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		own, command, err := splitArgs(cmd, args, 1, "METHOD")
		if err != nil {
			return err
		}
		cfg, err := flags.config(command, con)
		if err != nil {
			return err
		}
		if *jobOutput == "live" {
			return errors.New("map's --job-output takes capture or a file; write ./live for a file of that name")
		}
		parse, file := paramsParser(jsonParams), os.Stdin
		if cmd.Flags().Changed("lines") {
			parse = textParams(*name)
		}
		if *path != "-" {
			if file, err = os.Open(*path); err != nil {
				return failure(err)
			}
			defer file.Close()
		}
		return runMap(con, cfg, &flags.jobFlags, own[0], *jobOutput, file, parse)
	}
	return cmd
}

func runMap(con *console, cfg spawner.Config, jobs *jobFlags, method, jobOutput string, file *os.File, parse paramsParser) error {
	sig := watchSignals()
	pool, err := jobs.start(cfg, sig)
	if err != nil {
		return startFailure(err, sig)
	}
	defer pool.close()

	ctx, abandon := context.WithCancel(context.Background())
	defer abandon()
	window := max(1024, 4*cfg.Workers)
	var (
		target   wproto.Runner = pool
		captured *capturing
		opts     []wproto.Option
	)
	if jobOutput == "capture" {
		window = max(64, 4*cfg.Workers) // each job in it holds its output
		captured = &capturing{pool, make(chan *wproto.Job, 2*window)}
		target, opts = captured, append(opts, wproto.CaptureOutput())
	} else if jobOutput != "" {
		opts = append(opts, wproto.AppendOutput(jobOutput))
	}
	progress := newProgress(con, file)
	in := newInput(file, parse, cfg.Limits.Line, window)
	out := &batch{to: con.stdout(), caughtUp: progress.draw, broken: func() {
		abandon()
		in.stop()
		pool.closed()
	}}
	context.AfterFunc(sig.first, func() {
		in.stop()
		con.say("finishing the jobs already submitted; interrupt again to stop them")
	})

	for result, err := range wproto.Map[wproto.Payload](ctx, target, method, in.params, append(opts, wproto.WithWindow(window))...) {
		if ctx.Err() != nil {
			break
		}
		line := <-in.lines
		outcome := wproto.Outcome{Result: result, Error: line.refusal}
		if err != nil && line.refusal == nil {
			outcome.Error = peer.AsError(err, protocol.CodeInternal)
		}
		out.add(func(buf []byte) []byte {
			progress.count(outcome.Status(), line.end)
			if buf = appendOutcome(buf, line.number, outcome); captured != nil {
				buf = captured.appendOutput(buf, line)
			}
			return append(buf, "}\n"...)
		})
	}
	err = out.close()
	if progress.erase(); err != nil {
		return writeFailure(err)
	}
	pool.close() // the workers' last log lines come before the summary
	progress.summarize()
	switch {
	case in.err != nil:
		return failure(fmt.Errorf("cannot read the input: %w", in.err))
	case sig.first.Err() != nil:
		return exitWith(exitInterrupted)
	case progress.completed < progress.jobs:
		return exitWith(exitFailure)
	}
	return nil
}
