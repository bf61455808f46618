package conformance

import (
	"testing"

	"github.com/wproto/wproto/internal/text"
)

// Test checks a worker from a Go test, and reports each case as a subtest. A case that is skipped at or below the
// required level fails; "" requires none. It returns the report, for further assertions.
func Test(t *testing.T, opts Options, require Level) *Report {
	t.Helper()
	report, err := Run(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	j := report.Judge(Policy{Require: require})
	for _, e := range j.entries {
		t.Run(e.Case.Name, func(t *testing.T) {
			switch {
			case e.Verdict == Failed:
				t.Error("\n" + e.details())
			case e.problem != "":
				t.Errorf("%s: %s", e.problem, text.Line(e.Reason))
			case e.Verdict == Skipped:
				t.Skip(text.Line(e.Reason))
			}
		})
	}
	for _, problem := range j.problems {
		t.Error(problem)
	}
	return report
}
