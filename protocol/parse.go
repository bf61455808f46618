package protocol

import (
	"bytes"
	"errors"
	"math"
	"regexp"

	"github.com/wproto/wproto/internal/jsonx"
)

// Parse decodes one message, and keeps no reference to line. Its blobs, which follow the line, have no data.
// With an error, the message has the id that the error belongs to, and Reply is set if the line was meant as one. Test
// the error for nil before storing it in an error variable.
func Parse(line []byte) (Message, *Error) {
	if m, ok := parseUsual(line); ok {
		return m, nil
	}
	m := Message{ID: NullID()}
	if err := jsonx.Check(line); err != nil {
		return m, Errorf(CodeParse, "parse error: %v", err)
	}
	if err := m.parseMembers(line); err != nil {
		if m.ID.IsZero() {
			m.ID = NullID()
		}
		return m, Errorf(CodeInvalidRequest, "invalid request: %v", err)
	}
	return m, nil
}

// parseUsual takes a short cut through the layouts that nearly all traffic has: Append's, with no blobs.
func parseUsual(line []byte) (m Message, ok bool) {
	if rest, ok := bytes.CutPrefix(line, []byte(`{"jsonrpc":"2.0","method":"rpc.item","params":`)); ok {
		if rest, ok = bytes.CutSuffix(rest, []byte("}")); ok && bytes.HasPrefix(rest, []byte("{")) && jsonx.Valid(rest) {
			return Message{Method: MethodItem, Payload: Payload{json: bytes.Clone(bytes.TrimSpace(rest))}}, true
		}
		return m, false
	}
	rest, ok := bytes.CutPrefix(line, []byte(`{"jsonrpc":"2.0","id":`))
	if !ok || line[len(line)-1] != '}' {
		return m, false
	}
	m.ID.n, rest = leadingInt(rest[:len(rest)-1])
	if raw, ok := bytes.CutPrefix(rest, []byte(`,"error":`)); ok {
		var fault *Error // it is not a flat type, so decoding it also checks it
		ok = m.ID.n > 0 && jsonx.Unmarshal(raw, &fault) == nil && fault != nil
		return Message{ID: m.ID, Reply: true, Error: fault}, ok
	}
	if rest, m.Reply = bytes.CutPrefix(rest, []byte(`,"result":`)); !m.Reply {
		if rest, ok = bytes.CutPrefix(rest, []byte(`,"method":"`)); !ok {
			return m, false
		}
		n := 0
		for n < len(rest) && rest[n] >= ' ' && rest[n] <= '~' && rest[n] != '"' && rest[n] != '\\' {
			n++
		}
		m.Method = string(rest[:n])
		if rest, ok = bytes.CutPrefix(rest[n:], []byte(`","params":`)); !ok {
			return m, false
		}
		rest, m.Meta = cutMeta(rest)
	}
	m.Payload.json = bytes.TrimSpace(rest)
	if m.ID.n == 0 || !m.Reply && !m.Payload.structured() || !jsonx.Valid(rest) {
		return m, false
	}
	m.Payload.json = bytes.Clone(m.Payload.json)
	return m, true
}

// cutMeta takes a meta member off the end of a request's members. If what is left is valid, then it was the request's
// own, and not one within its params.
func cutMeta(members []byte) ([]byte, *Meta) {
	const name, longest = `,"meta":`, 512
	from := max(len(members)-longest, 0)
	if at := bytes.Index(members[from:], []byte(name[3:])); at >= 3 { // from a rarer byte
		at += from - 3
		if raw, ok := bytes.CutPrefix(members[at:], []byte(name)); ok && jsonx.Valid(raw) {
			var meta *Meta
			if jsonx.Unmarshal(raw, &meta) == nil {
				return members[:at], meta
			}
		}
	}
	return members, nil
}

// leadingInt reads the positive integer of up to 19 digits that b starts with, or returns 0.
func leadingInt(b []byte) (n uint64, rest []byte) {
	i := 0
	for ; i < len(b) && i < 19 && b[i]-'0' <= 9 && b[0] != '0'; i++ {
		n = n*10 + uint64(b[i]-'0')
	}
	return n, b[i:]
}

// parseMembers reads every member even after a fault, so that the id is known wherever it stands.
func (m *Message) parseMembers(line []byte) error {
	if bytes.TrimSpace(line)[0] != '{' {
		return errors.New("not an object")
	}
	m.ID = ID{}
	var version, method, params, result []byte
	var fault error
	for name, raw := range jsonx.Members(line) {
		var err error
		switch name {
		case "jsonrpc":
			version = raw
		case "id":
			err = m.ID.UnmarshalJSON(raw)
		case "method":
			method = raw
		case "params":
			params = raw
		case "result":
			m.Reply, result = true, raw
		case "error":
			m.Reply, err = true, decodeMember(name, raw, &m.Error)
		case "blobs":
			err = m.parseBlobs(raw)
		case "meta":
			err = decodeMember(name, raw, &m.Meta)
		}
		if fault == nil {
			fault = err
		}
	}
	if m.Reply = m.Reply && method == nil; m.Reply {
		params = result
	} else {
		m.Error = nil
	}
	m.Payload.json = bytes.Clone(params)
	name, named := jsonx.String(method)
	m.Method = name
	switch v, _ := jsonx.String(version); {
	case fault != nil:
		return fault
	case v != "2.0":
		return errors.New(`jsonrpc must be "2.0"`)
	case m.Reply && (m.ID.IsZero() || result == nil && m.Error == nil):
		return errors.New("a reply needs an id, and a result or an error")
	case !m.Reply && !named:
		return errors.New("method must be a string")
	case !m.Reply && !m.Payload.structured():
		return errors.New("params must be an object or an array")
	}
	return nil
}

var validRef = regexp.MustCompile(`^[\w-]{16,64}$`)

func (m *Message) parseBlobs(raw []byte) error {
	var blobs []Blob
	if err := decodeMember("blobs", raw, &blobs); err != nil {
		return err
	}
	room := math.MaxInt
	for _, b := range blobs {
		if b.Size < 0 || b.Size > room || !validRef.MatchString(b.Ref) {
			return errors.New("blobs: each needs a size, and a ref of 16 to 64 letters, digits, - or _")
		}
		room -= b.Size
	}
	if m.Payload.blobs = nil; len(blobs) > 0 {
		m.Payload.blobs = blobs
	}
	return nil
}

func decodeMember(name string, raw []byte, v any) error {
	if err := jsonx.Unmarshal(raw, v); err != nil {
		return errors.New(name + ": " + err.Error())
	}
	return nil
}

// IsMessage reports whether a line on stdout is meant as a message, readable or not, rather than as output.
func IsMessage(line []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(line, " \t\r"), []byte("{")) && bytes.Contains(line, []byte(`"jsonrpc"`))
}
