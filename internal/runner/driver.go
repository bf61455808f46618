// Package runner has what the project's runners share.
package runner

import (
	"cmp"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/job"
	"github.com/wproto/wproto/protocol"
)

// Driver is a runner's side of a job.
type Driver struct{ job.State[wproto.Outcome] }

// Job returns the caller's side, which is usable after Init.
func (d *Driver) Job() *wproto.Job { return (*wproto.Job)(&d.State) }

// RouteOutput has the output that is pushed go where req wants it. It comes before the first Push.
func (d *Driver) RouteOutput(req *wproto.Request) *wproto.Error {
	output := job.Output{Live: req.Output == wproto.OutputLive, File: req.OutputFile}
	if req.Output == wproto.OutputCaptured {
		output.Capture = cmp.Or(max(req.OutputLimit, 0), 16<<20)
	}
	if err := d.SetOutput(output); err != nil {
		return &wproto.Error{Code: protocol.CodeUnavailable, Message: err.Error()}
	}
	return nil
}

// StateOf returns the state behind any runner's job.
func StateOf(j *wproto.Job) *job.State[wproto.Outcome] { return (*job.State[wproto.Outcome])(j) }
