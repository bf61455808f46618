package main

import (
	"context"
	"encoding/base64"
	"strconv"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/protocol"
)

// appendOutcome appends map's line for an outcome, without its closing brace.
func appendOutcome(dst []byte, line int64, outcome wproto.Outcome) []byte {
	if dst = appendStatus(dst, line, outcome); outcome.Error == nil {
		return append(append(dst, `,"result":`...), outcome.Result.JSON()...)
	}
	return appendError(dst, outcome.Error)
}

func appendStatus(dst []byte, line int64, outcome wproto.Outcome) []byte {
	dst = strconv.AppendInt(append(dst, `{"line":`...), line, 10)
	return append(append(append(dst, `,"status":"`...), outcome.Status()...), '"')
}

func appendError(dst []byte, e *wproto.Error) []byte {
	encoded, _ := protocol.Encode(wproto.Outcome{Error: e}.Reply().Error) // a reply's error always encodes
	return append(append(dst, `,"error":`...), encoded.JSON()...)
}

// capturing is a Runner that keeps a Map's jobs, in order, for the sake of their output.
type capturing struct {
	wproto.Runner
	jobs chan *wproto.Job // nil for one that was not accepted
}

// Submit implements wproto.Runner.
func (c *capturing) Submit(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	job, err := c.Runner.Submit(ctx, req)
	c.jobs <- job
	return job, err
}

// origins finds the line that each of a Map's results belongs to.
type origins struct {
	lines    <-chan inputLine
	captured *capturing // may be nil
	taken    int
	passed   map[int]inputLine // of jobs that a later one has overtaken
}

// take returns the line of the job at index, whose outcome is known.
func (o *origins) take(index int) inputLine {
	for o.taken <= index {
		line := <-o.lines
		if o.captured != nil && line.refusal == nil {
			line.job = <-o.captured.jobs
		}
		if o.taken++; o.taken > index {
			return line
		}
		o.passed[o.taken-1] = line
	}
	defer delete(o.passed, index)
	return o.passed[index]
}

// output returns what the line's job printed.
func (line inputLine) output() (stdout, stderr []byte) {
	if line.job == nil {
		return nil, nil
	}
	return line.job.Output()
}

// appendOutput appends the members that hold a job's output.
func appendOutput(dst, stdout, stderr []byte) []byte {
	dst = base64.StdEncoding.AppendEncode(append(dst, `,"stdout":"`...), stdout)
	dst = base64.StdEncoding.AppendEncode(append(dst, `","stderr":"`...), stderr)
	return append(dst, '"')
}
