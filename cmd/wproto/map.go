package main

import (
	"context"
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
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		own, command, err := splitArgs(cmd, args, 1, "METHOD")
		if err != nil {
			return err
		}
		cfg, err := flags.config(command, con)
		if err != nil {
			return err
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
		return runMap(con, cfg, &flags.jobFlags, own[0], file, parse)
	}
	return cmd
}

func runMap(con *console, cfg spawner.Config, jobs *jobFlags, method string, file *os.File, parse paramsParser) error {
	sig := watchSignals()
	pool, err := jobs.start(cfg, sig)
	if err != nil {
		return startFailure(err, sig)
	}
	defer pool.close()

	ctx, abandon := context.WithCancel(context.Background())
	defer abandon()
	window := max(1024, 4*cfg.Workers)
	progress := newProgress(con, file)
	in := newInput(file, parse, cfg.Limits.Line, window)
	out := newOutput(con.stdout(), progress, func() {
		abandon()
		in.stop()
		pool.closed()
	})
	context.AfterFunc(sig.first, func() {
		in.stop()
		con.say("finishing the jobs already submitted; interrupt again to stop them")
	})

	for result, err := range wproto.Map[wproto.Payload](ctx, pool, method, in.params, wproto.WithWindow(window)) {
		if ctx.Err() != nil {
			break
		}
		line := <-in.lines
		outcome := wproto.Outcome{Result: result, Error: line.refusal}
		if err != nil && line.refusal == nil {
			outcome.Error = peer.AsError(err, protocol.CodeInternal)
		}
		out.write(line, outcome)
	}
	if err := out.close(); err != nil {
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
