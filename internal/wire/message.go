// Package wire is the protocol's messages: one parser, one encoder, their limits, and the mapping of requests and
// outcomes to them. Package frame splits a stream into their lines and blobs.
package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"github.com/wproto/wproto/internal/jsonx"
	"github.com/wproto/wproto/protocol"
)

// Message is a request, a notification or a reply.
type Message struct {
	ID      ID
	Reply   bool
	Method  string           // of a request or a notification
	Payload protocol.Payload // params, or a reply's result
	Error   *Error           // of a reply
	Meta    *Meta
}

// Error is the error member of a reply.
type Error struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

// IsControl reports whether a method is the protocol's own, and no job.
func IsControl(method string) bool {
	return strings.HasPrefix(method, "rpc.") && method != protocol.MethodRun
}

// Notification returns a message with no id. Params that have no JSON form are left out.
func Notification(method string, params any) Message {
	encoded, _ := protocol.Encode(params)
	return Message{Method: method, Payload: encoded}
}

// Blobs returns the blobs that follow the message's line.
func (m *Message) Blobs() []jsonx.Blob {
	_, blobs := Parts(m.Payload)
	return blobs
}

// Append appends the message's line to dst, without the LF or the blobs that follow it. It cannot fail: text that is
// not UTF-8 is mended, and error data that is not JSON is left out.
func (m *Message) Append(dst []byte) []byte {
	dst, body := m.AppendHead(dst)
	return m.AppendTail(append(dst, body...))
}

// AppendHead is the first step of Append. It returns the payload's JSON, which comes next, without copying it.
func (m *Message) AppendHead(dst []byte) (head, body []byte) {
	dst = append(dst, `{"jsonrpc":"2.0"`...)
	if !m.ID.IsZero() {
		dst = m.ID.append(append(dst, `,"id":`...))
	}
	body, _ = Parts(m.Payload)
	switch {
	case m.Error != nil:
		return m.Error.append(append(dst, `,"error":`...)), nil
	case m.Reply:
		return append(dst, `,"result":`...), body
	}
	dst = jsonx.AppendString(append(dst, `,"method":`...), m.Method)
	if body[0] == 'n' {
		return dst, nil
	}
	return append(dst, `,"params":`...), body
}

// AppendTail is the last step of Append.
func (m *Message) AppendTail(dst []byte) []byte {
	if blobs := m.Blobs(); len(blobs) > 0 {
		dst = appendMember(dst, `,"blobs":`, blobs)
	}
	if m.Meta != nil {
		dst = appendMember(dst, `,"meta":`, m.Meta)
	}
	return append(dst, '}')
}

func (e *Error) append(dst []byte) []byte {
	dst = strconv.AppendInt(append(dst, `{"code":`...), int64(e.Code), 10)
	dst = jsonx.AppendString(append(dst, `,"message":`...), e.Message)
	if len(e.Data) > 0 {
		dst = appendMember(dst, `,"data":`, e.Data)
	}
	return append(dst, '}')
}

func appendMember(dst []byte, name string, v any) []byte {
	value, err := jsonx.Marshal(v)
	if err != nil {
		return dst
	}
	return append(append(dst, name...), value...)
}

// Store appends the message's stored form, which is what a stream would carry: its line, an LF and its blobs.
func (m *Message) Store(dst []byte) []byte {
	dst = append(m.Append(dst), '\n')
	for _, b := range m.Blobs() {
		dst = append(dst, b.Data...)
	}
	return dst
}

// Load is the inverse of Store. The message shares no memory with stored.
func Load(stored []byte) (Message, error) {
	line, rest, _ := bytes.Cut(stored, []byte("\n"))
	m, fault := Parse(line)
	if fault != nil {
		return m, fault
	}
	blobs := m.Blobs()
	for i, b := range blobs {
		if b.Size > len(rest) {
			return m, errors.New("a blob is cut short")
		}
		blobs[i].Data, rest = bytes.Clone(rest[:b.Size]), rest[b.Size:]
	}
	return m, nil
}
