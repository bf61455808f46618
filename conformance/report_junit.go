package conformance

import (
	"encoding/xml"
	"fmt"
	"io"

	"github.com/wproto/wproto/internal/text"
)

type junitSuite struct {
	XMLName  xml.Name    `xml:"testsuite"`
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string     `xml:"name,attr"`
	Class   string     `xml:"classname,attr"`
	Seconds string     `xml:"time,attr,omitempty"`
	Failure *junitNote `xml:"failure"`
	Skipped *junitNote `xml:"skipped"`
}

type junitNote struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// WriteJUnit writes JUnit XML with one failure for each problem. A known failure counts as skipped.
func (j *Judgement) WriteJUnit(w io.Writer) error {
	suite := junitSuite{Name: "wproto conformance", Failures: len(j.Problems())}
	for _, e := range j.entries {
		c := junitCase{Name: e.Case.Name, Class: "conformance." + string(e.Case.Level), Seconds: fmt.Sprintf("%.3f", e.Elapsed.Seconds())}
		switch {
		case e.Verdict == Failed && e.known:
			c.Skipped = &junitNote{"known failure", e.details()}
		case e.Verdict == Failed:
			c.Failure = &junitNote{text.Line(e.Clause + ": expected " + e.Expected), e.details()}
		case e.problem != "":
			c.Failure = &junitNote{e.problem, text.Line(e.Reason)}
		case e.Verdict == Skipped:
			c.Skipped = &junitNote{Message: text.Line(e.Reason)}
		}
		if c.Skipped != nil {
			suite.Skipped++
		}
		suite.Cases = append(suite.Cases, c)
	}
	for _, problem := range j.problems {
		suite.Cases = append(suite.Cases, junitCase{Name: problem, Class: "conformance", Failure: &junitNote{Message: problem}})
	}
	suite.Tests = len(suite.Cases)
	body, err := xml.MarshalIndent(suite, "  ", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s<testsuites>\n%s\n</testsuites>\n", xml.Header, body)
	return err
}
