package protocol

import (
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/wproto/wproto/internal/jsonx"
)

// ID is a request's id, exactly as it was written. The zero ID is absent, as in a notification.
type ID struct {
	n   uint64
	raw string // any id but a positive integer
}

// IntID returns the id n, which must be positive.
func IntID(n uint64) ID { return ID{n: n} }

// NullID returns the id of a reply to a request whose own id could not be read.
func NullID() ID { return ID{raw: "null"} }

// Int returns the id if it is a positive integer, and 0 otherwise.
func (id ID) Int() uint64 { return id.n }

// IsZero reports whether the id is absent.
func (id ID) IsZero() bool { return id == ID{} }

// String returns the id as JSON.
func (id ID) String() string { return string(id.append(nil)) }

// MarshalJSON implements json.Marshaler.
func (id ID) MarshalJSON() ([]byte, error) { return id.append(nil), nil }

// UnmarshalJSON implements json.Unmarshaler.
func (id *ID) UnmarshalJSON(raw []byte) error {
	switch raw[0] {
	case '{', '[', 't', 'f':
		return fmt.Errorf("id must be a string, a number or null")
	}
	if n, rest := leadingInt(raw); n > 0 && len(rest) == 0 {
		*id = ID{n: n}
	} else {
		*id = ID{raw: string(raw)}
	}
	return nil
}

func (id ID) append(dst []byte) []byte {
	if id.raw != "" {
		return append(dst, id.raw...)
	}
	return strconv.AppendUint(dst, id.n, 10)
}

// Message is a request, a notification or a reply.
type Message struct {
	ID      ID
	Reply   bool
	Method  string  // of a request or a notification
	Payload Payload // params, or a reply's result
	Error   *Error  // of a reply
	Meta    *Meta
}

// Meta is a request's context, or a reply's word about its worker.
type Meta struct {
	Timeout     int64  `json:"timeout,omitempty"` // milliseconds
	Attempt     int    `json:"attempt,omitempty"`
	Name        string `json:"name,omitempty"`
	Tag         string `json:"tag,omitempty"`
	Traceparent string `json:"traceparent,omitempty"`

	ID           string `json:"id,omitempty"`
	QueueTimeout int64  `json:"queue_timeout,omitempty"` // milliseconds, for a worker that has a queue
	Credit       int    `json:"credit,omitempty"`        // bytes
	Output       bool   `json:"output,omitempty"`
	List         bool   `json:"list,omitempty"` // the credit is for output only
	OutputFile   string `json:"output_file,omitempty"`
	Watch        bool   `json:"watch,omitempty"`
	Pool         string `json:"pool,omitempty"`
	Depth        int    `json:"depth,omitempty"`
	Parent       uint64 `json:"parent,omitempty"`

	Retire bool `json:"retire,omitempty"`
}

// Error is the error member of a reply.
type Error struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

// Errorf returns an Error with no data.
func Errorf(code int, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Error returns the message.
func (e *Error) Error() string { return e.Message }

// Append appends the message's line to dst, without the LF or the blobs that follow it. It cannot fail: text that is
// not UTF-8 is mended, and error data that is not JSON is left out.
func (m *Message) Append(dst []byte) []byte {
	dst = append(dst, `{"jsonrpc":"2.0"`...)
	if !m.ID.IsZero() {
		dst = m.ID.append(append(dst, `,"id":`...))
	}
	switch {
	case m.Error != nil:
		dst = strconv.AppendInt(append(dst, `,"error":{"code":`...), int64(m.Error.Code), 10)
		dst = jsonx.AppendString(append(dst, `,"message":`...), m.Error.Message)
		if len(m.Error.Data) > 0 {
			dst = appendMember(dst, `,"data":`, m.Error.Data)
		}
		dst = append(dst, '}')
	case m.Reply:
		dst = append(append(dst, `,"result":`...), m.Payload.raw()...)
	default:
		dst = jsonx.AppendString(append(dst, `,"method":`...), m.Method)
		if p := m.Payload.json; len(p) > 0 && p[0] != 'n' {
			dst = append(append(dst, `,"params":`...), p...)
		}
	}
	if len(m.Payload.blobs) > 0 {
		dst = appendMember(dst, `,"blobs":`, m.Payload.blobs)
	}
	if m.Meta != nil {
		dst = appendMember(dst, `,"meta":`, m.Meta)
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
