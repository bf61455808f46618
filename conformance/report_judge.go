package conformance

import (
	"fmt"
	"slices"
)

// Policy says what counts as a pass. Under the zero value, no case may fail and at least one must pass.
type Policy struct {
	Require       Level    // no case at or below this level may be skipped for something that the worker lacks
	KnownFailures []string // cases that may fail; each must exist, and must not pass
}

// Judgement is a Report held to a Policy. It comes from [Report.Judge].
type Judgement struct {
	report   *Report
	require  Level
	entries  []entry
	problems []string // those that belong to no result
}

// entry is a result, and what the policy makes of it.
type entry struct {
	Result
	known   bool   // listed as a known failure
	problem string // why it stops the run from passing, if it does
}

// Judge holds the report to a policy. A mistake in the policy, such as an unknown level or case, counts as a problem.
func (r *Report) Judge(p Policy) *Judgement {
	j := &Judgement{report: r, require: p.Require}
	if _, err := ParseLevel(string(p.Require)); err != nil && p.Require != "" {
		j.problems = append(j.problems, err.Error())
	}
	cases := Cases()
	for _, name := range p.KnownFailures {
		if !slices.ContainsFunc(cases, func(c Case) bool { return c.Name == name }) {
			j.problems = append(j.problems, fmt.Sprintf("the known failure %q names no case", name))
		}
	}
	for _, result := range r.Results {
		e := entry{Result: result, known: slices.Contains(p.KnownFailures, result.Case.Name)}
		required := !e.moot && slices.Index(levels, e.Case.Level) <= slices.Index(levels, p.Require)
		switch {
		case e.Verdict == Failed && !e.known:
			e.problem = "failed"
		case e.Verdict == Passed && e.known:
			e.problem = "passed, but is listed as a known failure"
		case e.Verdict == Skipped && required:
			e.problem = fmt.Sprintf("was skipped, but level %s is required", p.Require)
		}
		j.entries = append(j.entries, e)
	}
	if j.count(Passed) == 0 { // or one known failure would excuse a worker that never answers
		j.problems = append(j.problems, "no case passed")
	}
	return j
}

// Problems returns every reason why the run is not a pass.
func (j *Judgement) Problems() []string {
	var problems []string
	for _, e := range j.entries {
		if e.problem != "" {
			problems = append(problems, e.Case.Name+" "+e.problem)
		}
	}
	return append(problems, j.problems...)
}

// Passed reports whether there are no problems.
func (j *Judgement) Passed() bool { return len(j.Problems()) == 0 }

func (j *Judgement) count(verdict Verdict) (n int) {
	for _, e := range j.entries {
		if e.Verdict == verdict {
			n++
		}
	}
	return n
}

// level is the level reached. A run of only some cases proves none.
func (j *Judgement) level() (level Level, partial bool) {
	if len(j.entries) < len(Cases()) {
		return "", true
	}
	return j.report.Level, false
}
