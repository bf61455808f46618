package conn

import (
	"context"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/runner"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// Relay returns a pool's handler that passes each job to r, whose Submit must not block.
func Relay(r wproto.Runner) func(*Incoming) {
	return func(x *Incoming) {
		x.Request.Logs = x.server.has(protocol.CapLog)
		x.relay(r.Submit(context.Background(), x.Request))
	}
}

// relay joins x to the job that it was submitted as: updates and the outcome go one way, and cancellation the other.
func (x *Incoming) relay(job *wproto.Job, err error) {
	if err != nil {
		x.Reply(wproto.Outcome{Error: wire.AsError(err, protocol.CodeUnavailable)})
		return
	}
	x.Stored()
	x.job.Store(job)
	x.OnCancel(job.Cancel)
	var lost *wproto.Error // why the items stopped short
	each := func(u wproto.Update) {
		if u.Kind == wproto.ItemUpdate && lost != nil {
			return
		}
		err := x.Push(u)
		if err != nil && u.Kind == wproto.ItemUpdate { // the job can go on without any other update
			lost = wire.AsError(err, protocol.CodeCancelled)
			job.Cancel()
		}
	}
	state := runner.StateOf(job)
	state.Subscribe(each, func() {
		outcome, _ := job.Outcome()
		if lost != nil {
			outcome = wproto.Outcome{Error: lost}
		}
		x.Reply(outcome)
	})
	if x.alone {
		state.Control().Assist()
	}
}
