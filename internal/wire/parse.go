package wire

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/jsonx"
	"github.com/wproto/wproto/protocol"
)

// Parse decodes one message, and keeps no reference to line. Its blobs, which follow the line, have no data.
// With an error, the message has the id that the error belongs to, and Reply is set if the line was meant as one. Test
// the error for nil before storing it in an error variable.
func Parse(line []byte) (Message, *wproto.Error) {
	var f fields
	if !jsonx.ReadObject(line, f.read) {
		if err := jsonx.Check(line); err != nil {
			return Message{ID: NullID()}, Errorf(protocol.CodeParse, "parse error: %v", err)
		}
		return Message{ID: NullID()}, Errorf(protocol.CodeInvalidRequest, "invalid request: not an object")
	}
	m, err := f.message()
	if err != nil {
		m.ID = cmp.Or(m.ID, NullID())
		return m, Errorf(protocol.CodeInvalidRequest, "invalid request: %v", err)
	}
	return m, nil
}

// fields are the members of a line. The byte slices are parts of that line.
type fields struct {
	version, method, params, result []byte

	id      ID
	isReply bool
	error   *Error
	meta    *Meta
	blobs   []jsonx.Blob
	fault   error // the first; the rest is still read, so that the id is known wherever it stands
}

func (f *fields) read(name, value []byte) {
	var err error
	switch string(name) {
	case "jsonrpc":
		f.version = value
	case "id":
		err = f.id.UnmarshalJSON(value)
	case "method":
		f.method = value
	case "params":
		f.params = value
	case "result":
		f.isReply, f.result = true, value
	case "error":
		f.isReply = true
		f.error, err = decode[*Error]("error", value)
	case "blobs":
		f.blobs, err = decodeBlobs(value)
	case "meta":
		f.meta, err = decode[*Meta]("meta", value)
	}
	if f.fault == nil {
		f.fault = err
	}
}

func (f *fields) message() (Message, error) {
	m := Message{ID: f.id, Reply: f.isReply && f.method == nil, Meta: f.meta}
	body := f.params
	if m.Reply {
		body, m.Error = f.result, f.error
	}
	if body == nil && f.blobs != nil { // they still have to be read
		body = []byte("null")
	}
	m.Payload = payload(bytes.Clone(body), f.blobs)
	method, isString := jsonx.String(f.method)
	m.Method = method

	switch {
	case f.fault != nil:
		return m, f.fault
	case !isVersion(f.version):
		return m, errors.New(`jsonrpc must be "2.0"`)
	case m.Reply && (m.ID.IsZero() || f.result == nil && m.Error == nil):
		return m, errors.New("a reply needs an id, and a result or an error")
	case !m.Reply && !isString:
		return m, errors.New("method must be a string")
	case !m.Reply && !isParams(m.Payload):
		return m, errors.New("params must be an object or an array")
	}
	return m, nil
}

func isVersion(value []byte) bool {
	if string(value) == `"2.0"` {
		return true
	}
	unescaped, _ := jsonx.String(value)
	return unescaped == "2.0"
}

var validRef = regexp.MustCompile(`^[\w-]{16,64}$`)

func decodeBlobs(value []byte) ([]jsonx.Blob, error) {
	blobs, err := decode[[]jsonx.Blob]("blobs", value)
	if err != nil || len(blobs) == 0 {
		return nil, err
	}
	room := math.MaxInt
	for _, b := range blobs {
		if b.Size < 0 || b.Size > room || !validRef.MatchString(b.Ref) {
			return nil, errors.New("blobs: each needs a size, and a ref of 16 to 64 letters, digits, - or _")
		}
		room -= b.Size
	}
	return blobs, nil
}

func decode[T any](name string, value []byte) (T, error) {
	var v T
	if err := jsonx.Unmarshal(value, &v); err != nil {
		return v, fmt.Errorf("%s: %w", name, err)
	}
	return v, nil
}
