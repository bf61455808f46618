// Package jobfile runs a file that has one job on each line, and writes and resumes the file of their outcomes. It is
// what wproto map does, so its errors name that command's flags.
package jobfile

import "github.com/wproto/wproto"

// Spec says what job each line of input stands for. By default a line is JSON params for Method.
type Spec struct {
	Method string
	// Lines, if set, makes a line plain text, and names the parameter that takes it.
	Lines *string
	// Command, if set, runs in place of Method, with the line in place of each {} or at the end. Its output is captured.
	Command *wproto.Command

	Capture   bool // each outcome has what its job printed
	Unordered bool // outcomes come as their jobs end
	Limit     int  // bytes in a line
}

func (s *Spec) captures() bool { return s.Capture || s.Command != nil }

func (s *Spec) format() format {
	switch {
	case s.Command != nil:
		return format{parse: commandParams(*s.Command), limit: s.Limit}
	case s.Lines != nil:
		return format{parse: textParams(*s.Lines), limit: s.Limit}
	}
	return format{parse: JSONParams, json: true, limit: s.Limit}
}
