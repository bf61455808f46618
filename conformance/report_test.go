package conformance

import (
	"encoding/json"
	"encoding/xml"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// reportWith returns a report of every case, all passed but the first, which has the given level and result.
func reportWith(level Level, first Result) *Report {
	report := &Report{Command: []string{"worker"}, Level: Plain}
	for _, c := range Cases() {
		report.Results = append(report.Results, Result{Case: c, Verdict: Passed})
	}
	first.Case = report.Results[0].Case
	first.Case.Level = level
	report.Results[0] = first
	return report
}

func rendered(t *testing.T, write func(io.Writer) error) string {
	var b strings.Builder
	require.NoError(t, write(&b))
	return b.String()
}

func TestJudge(t *testing.T) {
	listed := []string{Cases()[0].Name}
	for name, tc := range map[string]struct {
		result  Result
		policy  Policy
		problem string
	}{
		"pass":                   {Result{Verdict: Passed}, Policy{Require: Full}, ""},
		"failure":                {Result{Verdict: Failed}, Policy{Require: Plain}, "failed"},
		"skip":                   {Result{Verdict: Skipped}, Policy{}, ""},
		"skip above the level":   {Result{Verdict: Skipped}, Policy{Require: Plain}, ""},
		"skip at the level":      {Result{Verdict: Skipped}, Policy{Require: Core}, "level core is required"},
		"skip below the level":   {Result{Verdict: Skipped}, Policy{Require: Full}, "level full is required"},
		"case that cannot apply": {Result{Verdict: Skipped, moot: true}, Policy{Require: Full}, ""},
		"known failure":          {Result{Verdict: Failed}, Policy{KnownFailures: listed}, ""},
		"stale entry":            {Result{Verdict: Passed}, Policy{KnownFailures: listed}, "listed as a known failure"},
		"entry for no case":      {Result{Verdict: Passed}, Policy{KnownFailures: []string{"x"}}, "names no case"},
		"unknown level":          {Result{Verdict: Passed}, Policy{Require: "ful"}, "unknown level"},
	} {
		t.Run(name, func(t *testing.T) {
			j := reportWith(Core, tc.result).Judge(tc.policy)
			var junit struct {
				Failures []string `xml:"testsuite>testcase>failure"`
			}
			require.NoError(t, xml.Unmarshal([]byte(rendered(t, j.WriteJUnit)), &junit))
			assert.Len(t, junit.Failures, len(j.Problems()))
			assert.Equal(t, tc.problem == "", j.Passed())
			assert.Contains(t, strings.Join(j.Problems(), "\n"), tc.problem)
		})
	}
}

func TestReportsShowAFailureWithoutControlCharacters(t *testing.T) {
	const controls = "\x1b\r\x00\x7f\u009b\u202e"
	noise := controls + "\xff]]>\nPASS\n"
	report := reportWith(Plain, Result{
		Verdict: Failed, Clause: "JOB-2", Expected: "the-wish" + noise, Got: "the-reply" + noise,
		Transcript: []string{"<-- the-line" + noise}, Stderr: "the-warning" + noise,
	})
	report.Capabilities = []string{"teleport" + noise}
	report.UnknownCapabilities = report.Capabilities
	j := report.Judge(Policy{})
	for _, write := range []func(io.Writer) error{j.WriteText, j.WriteJSON, j.WriteJUnit} {
		out := rendered(t, write)
		for _, part := range []string{"JOB-2", "the-wish", "the-reply", "the-line", "the-warning"} {
			assert.Contains(t, out, part)
		}
		assert.False(t, strings.ContainsAny(out, controls), "%q", out)
		assert.NotContains(t, out, "\nPASS")
	}
	assert.Contains(t, rendered(t, j.WriteText), "unknown capabilities, not checked: teleport")
	var decoded struct{ Results []struct{ Got string } }
	require.NoError(t, json.Unmarshal([]byte(rendered(t, j.WriteJSON)), &decoded))
	assert.Contains(t, decoded.Results[0].Got, controls)
}

func TestReadKnownFailures(t *testing.T) {
	names, err := ReadKnownFailures(strings.NewReader("\ufeffa/b\r\n# why\r\n\r\n  c/d # because\ne/f"))
	require.NoError(t, err)
	assert.Equal(t, []string{"a/b", "c/d", "e/f"}, names)
}
