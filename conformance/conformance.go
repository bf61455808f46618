// Package conformance checks a worker, in any language, against docs/spec.md.
package conformance

import (
	"fmt"
	"regexp"
	"slices"
	"time"
)

// Level is how much of the protocol a worker implements. The zero Level is none of it.
type Level string

// The levels, from the lowest.
const (
	Plain Level = "plain"
	Core  Level = "core"
	Full  Level = "full"
)

var levels = []Level{Plain, Core, Full}

// ParseLevel returns the level with that name, or an error that lists the names.
func ParseLevel(name string) (Level, error) {
	if !slices.Contains(levels, Level(name)) {
		return "", fmt.Errorf("unknown level %q: use plain, core or full", name)
	}
	return Level(name), nil
}

// Case is one check of a worker. Its JSON form is how a JSON report describes it.
type Case struct {
	Name    string   `json:"name"` // such as "tickets/empty-pipe"
	Doc     string   `json:"doc"`
	Level   Level    `json:"level"`
	Clauses []string `json:"clauses"` // ids in the specification
	Needs   []string `json:"needs"`   // capabilities, without which the case is skipped

	play func(*session)
}

// DefaultTimeout is how long one case can take, unless Options.Timeout is set.
const DefaultTimeout = 10 * time.Second

// Options says which worker to check, and how. Only Command is required.
type Options struct {
	Command  []string       // the worker's program and its arguments; no shell is involved
	Dir      string         // its working directory; by default, this process's
	Env      []string       // added to this process's environment
	Run      *regexp.Regexp // selects cases by name; nil selects all
	Timeout  time.Duration  // for one case; DefaultTimeout by default
	Parallel int            // cases at once; 8 by default
}

// Verdict is how a case ended.
type Verdict string

// The verdicts.
const (
	Passed  Verdict = "pass"
	Failed  Verdict = "fail"
	Skipped Verdict = "skip"
)

// Result is what one case found.
type Result struct {
	Case       Case
	Verdict    Verdict
	Clause     string   // the one that was broken
	Expected   string   // what the clause asks for
	Got        string   // what the worker did instead
	Reason     string   // why the case was skipped
	Transcript []string // what was sent and received
	Stderr     string   // what the worker printed there
	Elapsed    time.Duration

	moot bool // the case cannot apply to this worker, so skipping it costs no level
}

// Report is what a run found.
type Report struct {
	Command []string
	// Level is the highest at and below which no case failed, and none was skipped for something that the worker lacks.
	Level               Level
	Capabilities        []string // those that the worker listed when it was offered all
	UnknownCapabilities []string // those among them that the specification does not have
	Results             []Result // in the order of Cases
}
