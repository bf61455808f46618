package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wproto/wproto/internal/proc"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// optional are the capabilities that no level needs. A worker that lists one is held to it.
var optional = []string{protocol.CapBulk, protocol.CapStarted, protocol.CapPool, protocol.CapStored}

// capabilities are those that the suite offers.
var capabilities = append([]string{
	protocol.CapPipes, protocol.CapTickets, protocol.CapCancel, protocol.CapItems, protocol.CapProgress,
	protocol.CapLog, protocol.CapOutput, protocol.CapBlobs, protocol.CapNested,
}, optional...)

// suite is one run's knowledge of its worker.
type suite struct {
	spec    proc.Spec
	timeout time.Duration
	plain   bool         // the worker refused the handshake
	welcome wire.Welcome // its answer to an offer of everything
}

// Run checks a worker, with a fresh process for each case. It blocks until every case has ended and its process has
// gone. A case that fails is in the report: the error is only for a command that cannot be executed, or the end of ctx.
func Run(ctx context.Context, opts Options) (*Report, error) {
	spec, err := resolve(opts)
	if err != nil {
		return nil, err
	}
	s := &suite{spec: spec, timeout: cmp.Or(opts.Timeout, DefaultTimeout)}
	probe, err := s.check(ctx, Case{Clauses: []string{"JOB-1"}, play: s.probe})
	if err != nil {
		return nil, err
	}
	report := &Report{Command: opts.Command, Capabilities: s.welcome.Capabilities}
	for _, name := range report.Capabilities {
		if !slices.Contains(capabilities, name) {
			report.UnknownCapabilities = append(report.UnknownCapabilities, name)
		}
	}
	cases := slices.DeleteFunc(Cases(), func(c Case) bool { return opts.Run != nil && !opts.Run.MatchString(c.Name) })
	report.Results = make([]Result, len(cases))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(cmp.Or(max(opts.Parallel, 0), 8))
	for i, c := range cases {
		result := &report.Results[i]
		reason, moot := s.lacks(c)
		switch {
		case probe.Verdict == Failed && i == 0:
			*result = probe
			result.Case = c
		case probe.Verdict == Failed:
			*result = Result{Case: c, Verdict: Skipped, Reason: "the worker did not answer its first request"}
		case reason != "":
			*result = Result{Case: c, Verdict: Skipped, Reason: reason, moot: moot}
		default:
			group.Go(func() (err error) {
				*result, err = s.check(ctx, c)
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	report.Level = reached(report.Results)
	return report, nil
}

func resolve(opts Options) (proc.Spec, error) {
	if len(opts.Command) == 0 {
		return proc.Spec{}, errors.New("no worker command was given")
	}
	name := opts.Command[0]
	if strings.Contains(name, "/") && !filepath.IsAbs(name) {
		dir, err := filepath.Abs(opts.Dir)
		if err != nil {
			return proc.Spec{}, err
		}
		name = filepath.Join(dir, name)
	}
	path, err := exec.LookPath(name)
	return proc.Spec{Path: path, Args: opts.Command, Dir: opts.Dir, Env: append(os.Environ(), opts.Env...)}, err
}

// lacks says why the worker cannot take a case, or returns "". A moot case costs no level.
func (s *suite) lacks(c Case) (reason string, moot bool) {
	if s.plain && c.Level != Plain {
		return "the worker is plain: it answers rpc.initialize with an error", false
	}
	if slices.Contains(c.Needs, protocol.CapPool) && s.lists(protocol.CapStored) {
		return "the worker stores its jobs, which run elsewhere", true
	}
	for _, name := range c.Needs {
		switch pool := s.lists(protocol.CapPool); {
		case s.lists(name), pool && name == protocol.CapOutput:
		case pool && name == protocol.CapNested:
			return "a pool is itself the host of its jobs' nested jobs", true
		case slices.Contains(optional, name):
			return fmt.Sprintf("the worker does not list the capability %q, which no level needs", name), true
		default:
			return fmt.Sprintf("the worker does not list the capability %q", name), false
		}
	}
	return "", false
}

func (s *suite) lists(capability string) bool {
	return slices.Contains(s.welcome.Capabilities, capability)
}

// reached credits no level above that of the highest case that passed, since a filter may have left the others out.
func reached(results []Result) (level Level) {
	for _, next := range levels {
		if slices.ContainsFunc(results, func(r Result) bool { return r.Case.Level == next && r.Verdict != Passed && !r.moot }) {
			break
		}
		if slices.ContainsFunc(results, func(r Result) bool { return r.Case.Level == next && r.Verdict == Passed }) {
			level = next
		}
	}
	return level
}
