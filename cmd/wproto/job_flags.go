package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/submit"
	"github.com/wproto/wproto/spawner"
)

var retryable = []wproto.Status{wproto.Failed, wproto.Crashed, wproto.TimedOut, wproto.Rejected}

// jobFlags is the part of a command line that says how each job is submitted.
type jobFlags struct {
	retries     int
	backoff     time.Duration
	retryOn     []string
	traceparent string
	noWait      bool
	named       namedPools
	queue       *queueFlags // where jobs go in place of a pool, if it is on
	stored      submit.Ownership
}

func (j *jobFlags) declare(cmd *cobra.Command) {
	f := cmd.Flags()
	f.IntVar(&j.retries, "retries", 0, "give a job up to `N` more attempts")
	f.Var((*duration)(&j.backoff), "backoff", "wait about `TIME` before the first retry, and twice as long before each next one")
	f.StringSliceVar(&j.retryOn, "retry-on", j.retryOn, "retry these `STATUSES`: failed, crashed, timeout, rejected")
}

func (j *jobFlags) check() error {
	if j.backoff == 0 {
		return errors.New("--backoff must be more than 0")
	}
	if len(j.retryOn) == 0 {
		return errors.New("--retry-on needs a status")
	}
	for _, status := range j.retryOn {
		if !slices.Contains(retryable, wproto.Status(status)) {
			return fmt.Errorf("--retry-on takes failed, crashed, timeout or rejected, not %q", status)
		}
	}
	return nil
}

// start starts the pools or opens the queue. The first signal gives up the start, or refuses later jobs, and the second
// closes the runner.
func (j *jobFlags) start(cfg spawner.Config, sig *signals) (*submit.Runner, error) {
	opts := submit.Options{Retry: j.policy(), NoWait: j.noWait, Traceparent: j.traceparent, FirstSignal: sig.first, SecondSignal: sig.second}
	if !j.queue.on() {
		return submit.StartPools(cfg, j.named, opts)
	}
	queue, err := j.queue.open(sig.first, cfg.Logger)
	if err != nil {
		return nil, err
	}
	return submit.OnQueue(queue.Queue, queue.close, j.stored, cfg, opts), nil
}

// policy returns the retries that the flags ask for.
func (j *jobFlags) policy() wproto.RetryPolicy {
	policy := wproto.RetryPolicy{Attempts: max(j.retries, j.retries+1), Backoff: j.backoff, MaxBackoff: max(j.backoff, 30*time.Second)}
	for _, status := range j.retryOn {
		policy.On = append(policy.On, wproto.Status(status))
	}
	return policy
}
