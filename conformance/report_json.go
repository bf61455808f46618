package conformance

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"
)

type jsonResult struct {
	Case
	Verdict    Verdict  `json:"verdict"`
	Known      bool     `json:"known_failure,omitempty"`
	Clause     string   `json:"clause,omitempty"`
	Expected   string   `json:"expected,omitempty"`
	Got        string   `json:"got,omitempty"`
	Reason     string   `json:"reason,omitempty"`
	Transcript []string `json:"transcript,omitempty"`
	Stderr     string   `json:"stderr,omitempty"`
	Seconds    float64  `json:"seconds"`
}

// WriteJSON writes the whole report as one object. Only a failure has its transcript and stderr.
func (j *Judgement) WriteJSON(w io.Writer) error {
	results := make([]jsonResult, len(j.entries))
	for i, e := range j.entries {
		results[i] = jsonResult{
			Case: e.Case, Verdict: e.Verdict, Known: e.known, Seconds: e.Elapsed.Seconds(),
			Clause: e.Clause, Expected: e.Expected, Got: e.Got, Reason: e.Reason,
		}
		if e.Verdict == Failed {
			results[i].Transcript, results[i].Stderr = e.Transcript, e.Stderr
		}
	}
	level, _ := j.level()
	return writeIndented(w, struct {
		Passed       bool         `json:"passed"`
		Problems     []string     `json:"problems"`
		Command      []string     `json:"command"`
		Level        Level        `json:"level"`
		Require      Level        `json:"require,omitempty"`
		Capabilities []string     `json:"capabilities"`
		Unknown      []string     `json:"unknown_capabilities"`
		Results      []jsonResult `json:"results"`
	}{
		j.Passed(), neverNull(j.Problems()), j.report.Command, level, j.require,
		neverNull(j.report.Capabilities), neverNull(j.report.UnknownCapabilities), results,
	})
}

func neverNull(list []string) []string { return append([]string{}, list...) }

// writeIndented also escapes the control characters that JSON lets stand, since a terminal may show the report.
func writeIndented(w io.Writer, value any) error {
	var raw, safe strings.Builder
	encoder := json.NewEncoder(&raw)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range raw.String() {
		if r != '\n' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	_, err := io.WriteString(w, safe.String())
	return err
}
