package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/wproto/wproto/conformance"
)

type conformanceFlags struct {
	json, list                 bool
	junit, run, require, known string
	timeout                    time.Duration
}

func conformanceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "conformance [flags] -- CMD...",
		Short:   "Check that a worker keeps to the protocol",
		Example: `  wproto conformance --require full -- php conformance/workers/php/worker.php`,
	}
	var f conformanceFlags
	flags := cmd.Flags()
	flags.BoolVar(&f.json, "json", false, "print JSON instead of text")
	flags.StringVar(&f.junit, "junit", "", "also write JUnit XML to `FILE`")
	flags.BoolVar(&f.list, "list", false, "list the cases and run none; needs no CMD")
	flags.StringVar(&f.run, "run", "", "take only the cases whose names match `REGEXP`")
	flags.StringVar(&f.require, "require", "", "fail if a case at or below `LEVEL` (plain, core or full) is skipped")
	flags.StringVar(&f.known, "known-failures", "", "expect the cases named in `FILE` to fail")
	flags.DurationVar(&f.timeout, "timeout", conformance.DefaultTimeout, "the `TIME` that each case can take")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		filter, err := regexp.Compile(f.run)
		if err != nil {
			return fmt.Errorf("--run: %w", err)
		}
		cases := slices.DeleteFunc(conformance.Cases(), func(c conformance.Case) bool { return !filter.MatchString(c.Name) })
		switch {
		case len(cases) == 0:
			return fmt.Errorf("--run %q matches no case; --list shows them", f.run)
		case f.timeout <= 0:
			return errors.New("--timeout must be above zero")
		case f.list:
			return f.printCases(cases)
		}
		_, command, err := splitArgs(cmd, args, 0)
		if err != nil {
			return err
		}
		if len(command) == 0 {
			return errors.New("no worker command: put it after --")
		}
		policy, err := f.policy()
		if err != nil {
			return err
		}
		return f.check(conformance.Options{Command: command, Run: filter, Timeout: f.timeout}, policy)
	}
	return cmd
}

func (f *conformanceFlags) printCases(cases []conformance.Case) (err error) {
	if f.json {
		list := json.NewEncoder(os.Stdout)
		list.SetEscapeHTML(false)
		list.SetIndent("", "  ")
		err = list.Encode(cases)
	} else {
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		for _, c := range cases {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", c.Name, c.Level, strings.Join(c.Clauses, ","), c.Doc)
		}
		err = table.Flush()
	}
	if err != nil {
		return writeFailure(err)
	}
	return nil
}

func (f *conformanceFlags) policy() (policy conformance.Policy, err error) {
	if f.require != "" {
		policy.Require, err = conformance.ParseLevel(f.require)
		if err != nil {
			return policy, fmt.Errorf("--require: %w", err)
		}
	}
	if f.known == "" {
		return policy, nil
	}
	file, err := os.Open(f.known)
	if err != nil {
		return policy, failure(fmt.Errorf("--known-failures: %w", err))
	}
	defer file.Close()
	policy.KnownFailures, err = conformance.ReadKnownFailures(file)
	if err != nil {
		return policy, failure(fmt.Errorf("%s: %w", f.known, err))
	}
	return policy, nil
}

func (f *conformanceFlags) check(opts conformance.Options, policy conformance.Policy) error {
	// Emptied first, so that a bad path shows at once and an earlier pass cannot stand for this run.
	if err := f.saveJUnit(func(io.Writer) error { return nil }); err != nil {
		return err
	}
	interrupted := watchSignals().first
	report, err := conformance.Run(interrupted, opts)
	if interrupted.Err() != nil {
		return exitWith(exitInterrupted)
	} else if err != nil {
		return failure(err)
	}
	judgement := report.Judge(policy)
	if err := f.saveJUnit(judgement.WriteJUnit); err != nil {
		return err
	}
	write := judgement.WriteText
	if f.json {
		write = judgement.WriteJSON
	}
	if err := write(os.Stdout); err != nil {
		return writeFailure(err)
	}
	if !judgement.Passed() {
		return exitWith(exitFailure)
	}
	return nil
}

func (f *conformanceFlags) saveJUnit(write func(io.Writer) error) error {
	if f.junit == "" {
		return nil
	}
	var xml bytes.Buffer
	if err := errors.Join(write(&xml), os.WriteFile(f.junit, xml.Bytes(), 0o666)); err != nil {
		return failure(fmt.Errorf("--junit: %w", err))
	}
	return nil
}
