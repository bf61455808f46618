package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/jobfile"
	"github.com/wproto/wproto/internal/submit"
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
	var m mapping
	var output jobfile.Target
	f := cmd.Flags()
	path := f.String("input", "-", "read `FILE`; - is stdin")
	name := f.String("lines", "", "read plain text, and pass each line as the parameter `NAME`")
	jobOutput := f.String("job-output", "", "add what each job prints to its line, in base64, or append it to a file: `capture|FILE`")
	exec := f.Bool("exec", false, "run CMD itself for each line, with the line in place of each {} or at the end")
	f.BoolVar(&m.Unordered, "unordered", false, "write each outcome as soon as its job ends")
	f.StringVar(&output.Path, "output", "", "write the outcomes to `FILE`, in place of stdout")
	f.BoolVar(&output.Resume, "resume", false, "run only the lines that have no outcome in the --output file yet")
	f.BoolVar(&output.Overwrite, "overwrite", false, "discard what the --output file holds")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if f.Changed("lines") {
			m.Lines = name
		}
		m.Capture = *jobOutput == "capture"
		if !m.Capture {
			m.outputFile = *jobOutput
		}
		prepare := m.ofMethod
		if *exec {
			prepare = m.ofCommand
		}
		if err := flags.queue.check("exec", "queue-size"); err != nil {
			return err
		}
		cfg, err := prepare(cmd, args, flags, con)
		if err := cmp.Or(err, checkTarget(cmd, output)); err != nil {
			return err
		}
		m.Limit = cfg.Limits.Line
		file := os.Stdin
		if *path != "-" {
			file, err = os.Open(*path)
			if err != nil {
				return failure(err)
			}
			defer file.Close()
		}
		if output.Path == "" {
			return m.run(con, cfg, &flags.jobFlags, file, nil)
		}
		results, err := output.Open(file, &m.Spec)
		if err != nil {
			return failure(err)
		}
		defer results.Close()
		flags.stored = submit.Resumable
		return m.run(con, cfg, &flags.jobFlags, results.Source, results)
	}
	return cmd
}

func checkTarget(cmd *cobra.Command, t jobfile.Target) error {
	switch {
	case t.Resume && t.Overwrite:
		return errors.New("--resume keeps the results and --overwrite discards them: give only one")
	case t.Path == "-" || t.Path == "" && cmd.Flags().Changed("output"):
		return errors.New("--output takes a file; leave it out for stdout")
	case t.Path == "" && (t.Resume || t.Overwrite):
		return errors.New("--resume and --overwrite need --output FILE")
	}
	return nil
}

// mapping is the jobs of a map, and the file that what they print is appended to.
type mapping struct {
	jobfile.Spec
	outputFile string
}

// ofMethod reads the arguments of a map on workers.
func (m *mapping) ofMethod(cmd *cobra.Command, args []string, flags *poolFlags, con *console) (cfg spawner.Config, _ error) {
	own, command, err := splitArgs(cmd, args, 1, "METHOD")
	if err != nil {
		return cfg, err
	}
	if m.outputFile == "live" {
		return cfg, errors.New("map's --job-output takes capture or a file; write ./live for a file of that name")
	}
	m.Method = own[0]
	return flags.config(command, con)
}

// ofCommand reads the arguments of map --exec.
func (m *mapping) ofCommand(cmd *cobra.Command, args []string, flags *poolFlags, con *console) (cfg spawner.Config, _ error) {
	others := []string{"lines", "job-output", "pool", "traceparent", "max-depth", "max-blob"}
	if err := refuseFlags(cmd, "is for workers, and --exec has none", append(others, workerFlags...)...); err != nil {
		return cfg, err
	}
	cfg, template, err := flags.commandConfig(cmd, args, con)
	m.Command = &template
	return cfg, err
}

// run maps file to results, or to stdout if that is nil.
func (m *mapping) run(con *console, cfg spawner.Config, jobs *jobFlags, file *os.File, results *jobfile.Results) error {
	sig := watchSignals()
	pool, err := jobs.start(cfg, sig)
	if err != nil {
		return startFailure(err, sig)
	}
	defer pool.Close()

	ctx, abandon := context.WithCancel(context.Background())
	defer abandon()
	progress := newProgress(con, file)
	src, to, earlier := io.Reader(file), con.stdout(), jobfile.Written{}
	if results != nil {
		src, to, earlier = results.Input(), results, results.Written
	}
	if earlier.Jobs > 0 {
		con.say("resuming after %d outcomes, of which %d did not complete", earlier.Jobs, earlier.Incomplete)
	}
	run := m.Start(src, results, cfg.Workers)
	out := &batch{to: to, caughtUp: progress.draw, broken: func() {
		pool.Drain() // first, or each job that is cancelled would let another start
		abandon()
		run.Stop()
	}}
	if results != nil {
		results.Broken = out.broken
	}
	context.AfterFunc(sig.first, func() {
		pool.Drain()
		run.Stop()
		con.say("finishing the running jobs; interrupt again to stop them")
	})

	for outcome := range run.Outcomes(ctx, pool, wproto.AppendOutput(m.outputFile)) {
		out.add(func(buf []byte) []byte {
			if !outcome.Earlier() {
				progress.count(outcome.Status(), max(outcome.End(), progress.offset))
			}
			return run.Append(buf, outcome)
		})
	}
	err = out.close()
	if results != nil {
		err = results.Finish()
	}
	progress.erase()
	if err != nil {
		return writeFailure(err)
	}
	pool.Close() // the workers' last log lines come before the summary
	progress.summarize()
	switch {
	case run.Err() != nil:
		return failure(run.Err())
	case sig.first.Err() != nil:
		return exitWith(exitInterrupted)
	case progress.completed < progress.jobs || earlier.Incomplete > 0:
		return exitWith(exitFailure)
	}
	return nil
}
