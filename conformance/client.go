package conformance

import (
	"encoding/json"
	"io"
	"log"
	"strings"

	"github.com/sourcegraph/jsonrpc2"

	"github.com/wproto/wproto/protocol"
)

// firstCall is above the ids that cases write out, so that tickets stay in order.
const firstCall = 1000

// call runs an ordinary job through a client that is not this project's, and expects that result as the next message.
func (s *session) call(method, params, want string) {
	id := firstCall + s.calls
	s.calls++
	if s.has(protocol.CapTickets) {
		s.ticket(id)
	}
	var sent strings.Builder
	replies, feed := io.Pipe()
	stream := protocol.NewObjectStream(struct {
		io.ReadCloser
		io.Writer
	}{replies, &sent})
	// The client is fed one reply and no request, so it needs no handler.
	client := jsonrpc2.NewConn(s.ctx, stream, nil, jsonrpc2.SetLogger(log.New(io.Discard, "", 0)))
	defer client.Close()
	waiter, err := client.DispatchCall(s.ctx, method, json.RawMessage(params), jsonrpc2.PickID(jsonrpc2.ID{Num: id}))
	if err != nil {
		s.fail("the request to be sent", err.Error())
	}
	s.send(strings.TrimSpace(sent.String()))
	reply := s.expect(result(int(id), want))
	_, _ = io.WriteString(feed, reply.line+"\n") // if the client has given up, Wait says so
	if err := waiter.Wait(s.ctx, new(json.RawMessage)); err != nil {
		s.failUnder("JOB-1", "a reply that a JSON-RPC client can read", err.Error())
	}
}
