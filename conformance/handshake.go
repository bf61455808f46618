package conformance

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// offer sends rpc.initialize with those capabilities and the true inodes. The members of overrides, a JSON object or
// "", replace those. It returns the capabilities that it offered.
func (s *session) offer(names []string, overrides string) []string {
	params := map[string]any{"protocol": protocol.Version, "capabilities": append([]string{}, names...), "inodes": s.worker().inodes}
	if overrides != "" {
		for key, value := range decode(overrides).(map[string]any) {
			params[key] = value
		}
	}
	text, _ := json.Marshal(params) // all of it is JSON
	s.send(request(1, protocol.MethodInitialize, string(text)))
	var sent wire.Hello
	_ = json.Unmarshal(text, &sent)
	s.lineLimit = sent.Limits.Line
	return sent.Capabilities
}

// accept takes the handshake's result, and follows the wire if it moves.
func (s *session) accept(m *message) {
	var reply struct{ Result wire.Welcome }
	if err := json.Unmarshal([]byte(m.line), &reply); err != nil {
		s.failUnder("INIT-1", "the members of a handshake's result, each of its type", m.line)
	}
	s.welcome = reply.Result
	if s.has(protocol.CapPipes) {
		s.proc.close(0)
		s.proc.in, s.proc.out = protocol.FDIn, protocol.FDOut
	}
}

// greet makes a handshake that offers names.
func (s *session) greet(names []string, overrides string) {
	offered := s.offer(names, overrides)
	m := s.expect(`{"id":1,"result":"<any>"}`)
	if s.accept(m); s.welcome.Protocol != protocol.Version {
		s.failUnder("INIT-1", `a result with "protocol":1`, m.line)
	}
	for _, name := range s.welcome.Capabilities {
		if !slices.Contains(offered, name) {
			s.failUnder("INIT-9", "only capabilities that were offered", m.line)
		}
	}
}

// hello makes a handshake that offers what the case needs.
func (s *session) hello(overrides string) { s.greet(s.result.Case.Needs, overrides) }

func (s *session) has(capability string) bool {
	return slices.Contains(s.welcome.Capabilities, capability)
}

func (s *session) expectUnlisted(capability string) {
	if s.has(capability) {
		s.fail("a list without "+capability, fmt.Sprint(s.welcome.Capabilities))
	}
}

// probe learns whether the worker is plain, and what it can do. The cases judge the details.
func (u *suite) probe(s *session) {
	s.offer(capabilities, "")
	m := s.next("a reply to rpc.initialize")
	switch {
	case m.is(`{"error":{"code":"<either -32041 -32042>"}}`):
		s.failUnder("INIT-1", "a worker that starts and speaks version 1", m.line)
	case m.is(`{"error":"<any>"}`):
		u.plain = true
	default:
		s.accept(m)
		u.welcome = s.welcome
	}
	s.ended = true
}
