package conformance

import (
	"encoding/json"
	"fmt"
	"strings"
)

// valueCases are about values that have no JSON form.
func valueCases() []Case {
	return []Case{
		{"values/infinity", "Infinity has no JSON form.", Core, []string{"VAL-3"}, nil, func(s *session) { s.unencodable("infinity") }},
		{"values/buried", "A NaN deep within a result has no JSON form either.", Core, []string{"VAL-3"}, nil, func(s *session) { s.unencodable("buried") }},
		{"values/overflow", "A number beyond the range of a double is refused, or comes back as a number.", Core, []string{"VAL-3"}, nil, overflow},
	}
}

// unencodable checks a kind that a test worker need not know. One that treats it like a made-up kind does not.
func (s *session) unencodable(kind string) {
	const madeUp, refusal = "made-up", `{"id":3,"error":{"code":-32044}}`
	s.hello("")
	s.send(request(2, "unencodable", "["+quote(madeUp)+"]"))
	unknown := s.expect(`{"id":2}`)
	s.send(request(3, "unencodable", "["+quote(kind)+"]"))
	m := s.expect(`{"id":3}`)
	if gist(m, kind) == gist(unknown, madeUp) {
		s.moot(fmt.Sprintf("the test method unencodable answers the kind %q like one that it does not know", kind))
	}
	if !m.is(refusal) {
		s.fail(refusal, m.line)
	}
}

// gist returns a reply's result, or its error's code and message, less any mention of a word.
func gist(m *message, word string) string {
	var reply struct {
		Result json.RawMessage
		Error  struct {
			Code    int
			Message string
		}
	}
	_ = json.Unmarshal([]byte(m.line), &reply) // it is well formed
	return strings.ReplaceAll(fmt.Sprint(string(reply.Result), reply.Error), word, "")
}

func overflow(s *session) {
	s.hello("")
	s.send(request(2, "echo", "[1e999]"))
	m := s.expect(`{"id":"<either 2 null>"}`)
	_, number := m.value.(map[string]any)["result"].(json.Number)
	if !number && !m.is(`{"error":{"code":"<either -32602 -32044 -32700>"}}`) {
		s.fail("error -32602 or -32044, or a number", m.line)
	}
}
