package conformance

import (
	"encoding/json"
	"slices"

	"github.com/wproto/wproto/protocol"
)

// checkRequest holds a worker's own request to the clauses that apply in every case, and keeps its id.
func (s *session) checkRequest(m *message) {
	if !s.has(protocol.CapNested) {
		s.failUnder("NEST-2", "no request, since nested jobs are not in effect", m.line)
	}
	var request struct{ ID int64 }
	_ = json.Unmarshal([]byte(m.line), &request) // any other kind of id leaves 0
	if request.ID < 1 || slices.Contains(s.asked, request.ID) || !m.is(`{"jsonrpc":"2.0","meta":{"parent":"<any>"}}`) {
		s.failUnder("NEST-1", `a request with "jsonrpc":"2.0", a fresh positive integer id and meta.parent`, m.line)
	}
	s.asked = append(s.asked, request.ID)
}

// withdraws reports whether m cancels one of the worker's own requests, which it is free to do or to leave to the host.
func (s *session) withdraws(m *message) bool {
	var notice struct {
		Method string
		Params struct{ ID int64 }
	}
	return len(s.asked) > 0 && json.Unmarshal([]byte(m.line), &notice) == nil &&
		notice.Method == protocol.MethodCancel && slices.Contains(s.asked, notice.Params.ID)
}
