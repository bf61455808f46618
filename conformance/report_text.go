package conformance

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/wproto/wproto/internal/text"
)

// WriteText writes the failures, the skips and a summary for people to read. Control characters become escapes.
func (j *Judgement) WriteText(w io.Writer) error {
	var b strings.Builder
	known := 0
	for _, e := range j.entries {
		switch {
		case e.Verdict == Failed && e.known:
			known++
			fmt.Fprintf(&b, "KNOWN %s (%s)\n", e.Case.Name, e.Clause)
		case e.Verdict == Failed:
			fmt.Fprintf(&b, "FAIL %s\n%s\n", e.Case.Name, e.details())
		case e.Verdict == Skipped:
			fmt.Fprintf(&b, "SKIP %s: %s\n", e.Case.Name, text.Line(e.Reason))
		}
	}
	if b.Len() > 0 {
		b.WriteString("\n")
	}
	fmt.Fprintf(&b, "cases: %d passed, %d failed", j.count(Passed), j.count(Failed))
	if known > 0 {
		fmt.Fprintf(&b, " (%d known)", known)
	}
	fmt.Fprintf(&b, ", %d skipped\n", j.count(Skipped))
	fmt.Fprintf(&b, "capabilities: %s\n", text.Line(cmp.Or(strings.Join(j.report.Capabilities, ", "), "none")))
	if unknown := j.report.UnknownCapabilities; len(unknown) > 0 {
		fmt.Fprintf(&b, "unknown capabilities, not checked: %s\n", text.Line(strings.Join(unknown, ", ")))
	}
	level, partial := j.level()
	if partial {
		level = "not judged, since only some cases ran"
	}
	fmt.Fprintf(&b, "level: %s\n", cmp.Or(level, "none"))
	if j.Passed() {
		b.WriteString("PASS\n")
	} else {
		fmt.Fprintf(&b, "FAIL\n%s", indented("  ", j.Problems()))
	}
	_, err := io.WriteString(w, b.String())
	return err
}

// details describes a failure. All that the worker wrote is indented, so it cannot pose as a line of the report.
func (e entry) details() string {
	out := indented("  ", []string{e.Case.Doc, "clause:   " + e.Clause, "expected: " + e.Expected, "got:      " + e.Got})
	if len(e.Transcript) > 0 {
		out += "  transcript:\n" + indented("    ", e.Transcript)
	}
	if e.Stderr != "" {
		out += "  stderr:\n" + indented("    ", strings.Split(strings.TrimSuffix(e.Stderr, "\n"), "\n"))
	}
	return out
}

func indented(indent string, lines []string) string {
	var b strings.Builder
	for _, line := range lines {
		b.WriteString(indent + text.Line(line) + "\n")
	}
	return b.String()
}
