package main

import (
	"context"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/peer"
	"github.com/wproto/wproto/protocol"
)

// relayToQueue is peer.Relay for a queue, which gives items as a list. A host that asked for them one by one gets them so.
func relayToQueue(queue wproto.Runner) func(*peer.Exchange) {
	relay := peer.Relay(queue)
	return func(x *peer.Exchange) {
		if !x.Request.Stream {
			relay(x)
			return
		}
		job, err := queue.Submit(context.Background(), x.Request)
		if err != nil {
			x.Reply(wproto.Outcome{Error: peer.AsError(err, protocol.CodeUnavailable)})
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
func pushItems(x *peer.Exchange, outcome wproto.Outcome) wproto.Outcome {
	var items []wproto.Payload
	if outcome.Error != nil || outcome.Result.Decode(&items) != nil {
		return outcome
	}
	for _, item := range items {
		if err := x.Push(wproto.Update{Kind: wproto.ItemUpdate, Item: item}); err != nil {
			return wproto.Outcome{Error: peer.AsError(err, protocol.CodeCancelled)}
		}
	}
	return wproto.Outcome{}
}
