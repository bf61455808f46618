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
	dst = strconv.AppendInt(append(dst, `{"line":`...), line, 10)
	dst = append(append(dst, `,"status":"`...), outcome.Status()...)
	if outcome.Error == nil {
		return append(append(dst, `","result":`...), outcome.Result.JSON()...)
	}
	encoded, _ := protocol.Encode(outcome.Reply().Error) // a reply's error always encodes
	return append(append(dst, `","error":`...), encoded.JSON()...)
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

// appendOutput appends the members that hold the output of the next line, whose outcome is known.
func (c *capturing) appendOutput(dst []byte, line inputLine) []byte {
	var stdout, stderr []byte
	if line.refusal == nil {
		if job := <-c.jobs; job != nil {
			stdout, stderr = job.Output()
		}
	}
	dst = base64.StdEncoding.AppendEncode(append(dst, `,"stdout":"`...), stdout)
	dst = base64.StdEncoding.AppendEncode(append(dst, `","stderr":"`...), stderr)
	return append(dst, '"')
}
