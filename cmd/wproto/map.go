package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"

	"github.com/spf13/cobra"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/peer"
	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
)

func mapCommand(con *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "map METHOD|--exec [flags] -- CMD...",
		Short: "Run one job for each line of input, and print the outcomes in order",
		Example: `  wproto map add --input pairs.jsonl -- php worker.php
  find . -name '*.jpg' | wproto map resize --lines path -j 8 -- php worker.php
  find . -name '*.log' | wproto map --exec -- gzip {}`,
	}
	flags := addPoolFlags(cmd).sized(cmd).calling(cmd).sending(cmd)
	path := cmd.Flags().String("input", "-", "read `FILE`; - is stdin")
	name := cmd.Flags().String("lines", "", "read plain text, and pass each line as the parameter `NAME`")
	jobOutput := cmd.Flags().String("job-output", "", "add what each job prints to its line, in base64, or append it to a file: `capture|FILE`")
	exec := cmd.Flags().Bool("exec", false, "run CMD itself for each line, with the line in place of each {} or at the end")
	unordered := cmd.Flags().Bool("unordered", false, "write each outcome as soon as its job ends")
	output := addOutputFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		m, file := mapping{jobOutput: *jobOutput, unordered: *unordered, format: format{parse: jsonParams, json: true}}, os.Stdin
		if cmd.Flags().Changed("lines") {
			m.parse, m.json, m.lines = textParams(*name), false, name
		}
		prepare := m.ofMethod
		if m.exec = *exec; m.exec {
			prepare = m.ofCommand
		}
		if err := flags.queue.check("exec", "queue-size"); err != nil {
			return err
		}
		cfg, err := prepare(cmd, args, flags, con)
		if err != nil {
			return err
		}
		if err := output.check(cmd); err != nil {
			return err
		}
		m.limit = cfg.Limits.Line
		if *path != "-" {
			if file, err = os.Open(*path); err != nil {
				return failure(err)
			}
			defer file.Close()
		}
		if output.path == "" {
			return m.run(con, cfg, &flags.jobFlags, file, nil)
		}
		results, err := output.open(file, &m)
		if err != nil {
			return failure(err)
		}
		defer results.close()
		return m.run(con, cfg, &flags.jobFlags, results.source, results)
	}
	return cmd
}

// mapping says what job each line of input stands for, and where its output goes.
type mapping struct {
	method string
	format
	lines     *string  // the parameter that takes each line
	command   []string // of --exec
	unordered bool
	jobOutput string
	exec      bool
}

// ofMethod reads the arguments of a map on workers.
func (m *mapping) ofMethod(cmd *cobra.Command, args []string, flags *poolFlags, con *console) (cfg spawner.Config, _ error) {
	own, command, err := splitArgs(cmd, args, 1, "METHOD")
	if err != nil {
		return cfg, err
	}
	if m.jobOutput == "live" {
		return cfg, errors.New("map's --job-output takes capture or a file; write ./live for a file of that name")
	}
	m.method = own[0]
	return flags.config(command, con)
}

// ofCommand reads the arguments of map --exec.
func (m *mapping) ofCommand(cmd *cobra.Command, args []string, flags *poolFlags, con *console) (cfg spawner.Config, _ error) {
	_, command, err := splitArgs(cmd, args, 0)
	if err != nil {
		return cfg, err
	}
	if err := refuseFlags(cmd, "is for workers, and --exec has none",
		"lines", "job-output", "args", "pool", "traceparent", "start-timeout", "start-workers", "memory-limit",
		"max-jobs", "max-age", "max-memory", "idle-timeout", "min-workers",
	); err != nil {
		return cfg, err
	}
	cfg, template, err := flags.commandConfig(command, con)
	m.command, m.json = command, false
	m.method, m.parse, m.jobOutput = wproto.RunCommand, commandParams(template), "capture"
	return cfg, err
}

// outcomes runs the jobs, and yields them in the order in which they are to be written.
func (m *mapping) outcomes(ctx context.Context, r wproto.Runner, in *input, opts []wproto.Option) iter.Seq2[wproto.Indexed[wproto.Payload], error] {
	if m.unordered {
		return wproto.MapUnordered[wproto.Payload](ctx, r, m.method, in.params, opts...)
	}
	return func(yield func(wproto.Indexed[wproto.Payload], error) bool) {
		next := wproto.Indexed[wproto.Payload]{Index: -1}
		for result, err := range wproto.Map[wproto.Payload](ctx, r, m.method, in.params, opts...) {
			if next.Index, next.Result = next.Index+1, result; !yield(next, err) {
				return
			}
		}
	}
}

// run maps file to results, or to stdout if that is nil.
func (m *mapping) run(con *console, cfg spawner.Config, jobs *jobFlags, file *os.File, results *resultFile) error {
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
	if m.jobOutput == "capture" {
		window = max(64, 4*cfg.Workers) // each job in it holds its output
		captured = &capturing{pool, make(chan *wproto.Job, 2*window+2)}
		target, opts = captured, append(opts, wproto.CaptureOutput())
	} else if m.jobOutput != "" {
		opts = append(opts, wproto.AppendOutput(m.jobOutput))
	}
	progress := newProgress(con, file)
	src, to, earlier := io.Reader(file), con.stdout(), written{}
	if results != nil {
		src, to, earlier = results.input(), results.file, results.written
	}
	if earlier.jobs > 0 {
		con.say("resuming after %d outcomes, of which %d did not complete", earlier.jobs, earlier.incomplete)
	}
	in := newInput(src, m.format, window)
	in.written = earlier
	origins := origins{lines: in.lines, captured: captured, passed: map[int]inputLine{}}
	out := &batch{to: to, caughtUp: progress.draw, broken: func() {
		abandon()
		in.stop()
		pool.closed()
	}}
	context.AfterFunc(sig.first, func() {
		in.stop()
		con.say("finishing the jobs already submitted; interrupt again to stop them")
	})

	for next, err := range m.outcomes(ctx, target, in, append(opts, wproto.WithWindow(window))) {
		if ctx.Err() != nil {
			break
		}
		line := origins.take(next.Index)
		outcome := wproto.Outcome{Result: next.Result, Error: line.refusal}
		if err != nil && line.refusal == nil {
			outcome.Error = peer.AsError(err, protocol.CodeInternal)
		}
		if results != nil && outcome.Error != nil && sig.second.Err() != nil {
			// A job that was cut short, or never began, is left for --resume.
			if m.unordered {
				continue
			}
			break
		}
		out.add(func(buf []byte) []byte {
			progress.count(outcome.Status(), max(line.end, progress.offset))
			if captured == nil {
				buf = appendOutcome(buf, line.number, outcome)
			} else if stdout, stderr := line.output(); m.exec {
				buf = appendCommand(buf, line.number, outcome, stdout, stderr)
			} else {
				buf = appendOutput(appendOutcome(buf, line.number, outcome), stdout, stderr)
			}
			return append(buf, "}\n"...)
		})
	}
	if err = out.close(); err == nil && results != nil {
		err = results.file.Sync()
	}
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
	case progress.completed < progress.jobs || earlier.incomplete > 0:
		return exitWith(exitFailure)
	}
	return nil
}
