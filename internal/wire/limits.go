package wire

import (
	"math"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/jsonx"
	"github.com/wproto/wproto/protocol"
)

// Check returns the error that takes m's place if m cannot be sent under limits, which have their defaults filled in.
func (m *Message) Check(limits protocol.Limits) *wproto.Error {
	data, blobs := Parts(m.Payload)
	what, code, depth := "request", protocol.CodeTooLarge, limits.Depth
	switch {
	case m.Reply:
		what, code = "result", protocol.CodeResultTooLarge
	case m.Method == protocol.MethodItem:
		what, code, depth = "item", protocol.CodeResultTooLarge, min(depth, math.MaxInt32)+1
	case m.Method == protocol.MethodLog:
		what, depth = "log record", min(depth, math.MaxInt32)+1
	case !isParams(m.Payload):
		return Errorf(protocol.CodeInvalidParams, "invalid params: must be an object or an array, not %.40s", data)
	}
	if n := jsonx.TotalSize(blobs); n > limits.Blob {
		return Errorf(code, "%s with %d bytes of blobs is over the blob limit of %d bytes", what, n, limits.Blob)
	}
	if n := m.length(limits.Line); n > limits.Line {
		return Errorf(code, "%s of %d bytes is over the line limit of %d bytes", what, n, limits.Line)
	}
	if jsonx.Deeper(data, depth) {
		return Errorf(code, "%s nests deeper than the depth limit of %d", what, limits.Depth)
	}
	return nil
}

// length returns the length of m's line, or an upper bound on it if that is within limit.
func (m *Message) length(limit int) int {
	const envelope, escaped = 256, 6
	data, blobs := Parts(m.Payload)
	bound := envelope + len(data) + len(m.ID.raw) + escaped*len(m.Method) + envelope*len(blobs)
	if m.Meta == nil && m.Error == nil && bound <= limit {
		return bound
	}
	var scratch [envelope]byte
	head, body := m.AppendHead(scratch[:0])
	return len(m.AppendTail(head)) + len(body)
}
