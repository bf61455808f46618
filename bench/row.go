package main

import (
	"context"
	"regexp"
	"slices"
	"time"
)

// subject names the contender that each row compares with the others.
const subject = "wproto"

// A row is one workload and the contenders that run it.
type row struct {
	name       string
	contenders []contender
	must       target
}

// A target bounds wproto against one peer. Set one of the bounds.
type target struct {
	peer    string
	minRate float64 // wproto's rate over the peer's
	maxTime float64 // wproto's time per job over the peer's
	maxCost float64 // wproto's CPU time per job over the peer's, and its 99th percentile too
}

// A contender is one way to run a row's jobs. It is started afresh in each round.
type contender struct {
	name  string
	start func(context.Context) (trial, error)
}

// A trial is a contender that has started.
type trial struct {
	// work runs jobs for about the given time, checks every result, and returns how many it ran.
	work func(context.Context, time.Duration) (jobs int, err error)
	// stop returns once the contender's processes have gone.
	stop func() error
	// calls is set if work passes each job through it. The table then has latency and CPU time.
	calls *sampler
}

// choose returns the rows that match names, each cut down to the contenders that were asked for.
func choose(all []row, names *regexp.Regexp, only string, quick bool) []row {
	var chosen []row
	for _, r := range all {
		r.contenders = slices.DeleteFunc(slices.Clone(r.contenders), func(c contender) bool {
			if only != "" {
				return c.name != only
			}
			return quick && c.name != subject && c.name != r.must.peer
		})
		if names.MatchString(r.name) && len(r.contenders) > 0 {
			chosen = append(chosen, r)
		}
	}
	return chosen
}
