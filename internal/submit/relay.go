package submit

import (
	"context"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/conn"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// Relay returns the handler that runs a connection's jobs on r.
func (r *Runner) Relay() func(*conn.Incoming) {
	if r.Stores() {
		return relayToQueue(r)
	}
	return conn.Relay(r)
}

// relayToQueue is conn.Relay for a queue, which gives items as a list. A host that asked for them one by one gets them so.
func relayToQueue(queue wproto.Runner) func(*conn.Incoming) {
	relay := conn.Relay(queue)
	return func(x *conn.Incoming) {
		if !x.Request.Stream {
			relay(x)
			return
		}
		job, err := queue.Submit(context.Background(), x.Request)
		if err != nil {
			x.Reply(wproto.Outcome{Error: wire.AsError(err, protocol.CodeUnavailable)})
			return
		}
		x.Stored()
		x.OnCancel(job.Cancel)
		go func() {
			<-job.Done()
			outcome, _ := job.Outcome()
			x.Reply(pushItems(x, outcome))
		}()
	}
}

// pushItems sends the elements of a result that is a list, and returns what is left to reply.
func pushItems(x *conn.Incoming, outcome wproto.Outcome) wproto.Outcome {
	var items []wproto.Payload
	if outcome.Error != nil || outcome.Result.Decode(&items) != nil {
		return outcome
	}
	for _, item := range items {
		if err := x.Push(wproto.Update{Kind: wproto.ItemUpdate, Item: item}); err != nil {
			return wproto.Outcome{Error: wire.AsError(err, protocol.CodeCancelled)}
		}
	}
	return wproto.Outcome{}
}
