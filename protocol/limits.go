package protocol

import (
	"cmp"
	"math"

	"github.com/wproto/wproto/internal/frame"
	"github.com/wproto/wproto/internal/jsonx"
)

// Limits bound one message. A zero field means its default.
type Limits struct {
	Line  int `json:"line,omitempty"`  // bytes in a line; 64 MiB by default
	Depth int `json:"depth,omitempty"` // nesting of params or a result; 512 by default
	Blob  int `json:"blob,omitempty"`  // bytes in a message's blobs; 1 GiB by default
}

// OrDefault returns l with the defaults filled in.
func (l Limits) OrDefault() Limits {
	return Limits{Line: cmp.Or(max(l.Line, 0), frame.DefaultLimit), Depth: cmp.Or(max(l.Depth, 0), 512), Blob: cmp.Or(max(l.Blob, 0), 1<<30)}
}

// Min returns the lower of each limit in l, which has its defaults filled in, and those that are set in other.
func (l Limits) Min(other Limits) Limits {
	lower := func(a, b int) int { return min(a, cmp.Or(max(b, 0), a)) }
	return Limits{Line: lower(l.Line, other.Line), Depth: lower(l.Depth, other.Depth), Blob: lower(l.Blob, other.Blob)}
}

// Check returns the error that takes m's place if m cannot be sent under l, which has its defaults filled in.
func (l Limits) Check(m *Message) *Error {
	what, code := "request", CodeTooLarge
	depth := l.Depth
	switch {
	case m.Reply:
		what, code = "result", CodeResultTooLarge
	case m.Method == MethodItem:
		what, code, depth = "item", CodeResultTooLarge, min(depth, math.MaxInt32)+1
	case m.Method == MethodLog:
		what, depth = "log record", min(depth, math.MaxInt32)+1
	case !m.Payload.structured():
		return Errorf(CodeInvalidParams, "invalid params: must be an object or an array, not %.40s", m.Payload.json)
	}
	if n := jsonx.TotalSize(m.Payload.blobs); n > l.Blob {
		return Errorf(code, "%s with %d bytes of blobs is over the blob limit of %d bytes", what, n, l.Blob)
	}
	if n := m.length(l.Line); n > l.Line {
		return Errorf(code, "%s of %d bytes is over the line limit of %d bytes", what, n, l.Line)
	}
	if jsonx.Deeper(m.Payload.json, depth) {
		return Errorf(code, "%s nests deeper than the depth limit of %d", what, l.Depth)
	}
	return nil
}

// length returns the length of m's line, or an upper bound on it if that is within limit.
func (m *Message) length(limit int) int {
	const envelope, escaped = 256, 6
	bound := envelope + len(m.Payload.json) + len(m.ID.raw) + escaped*len(m.Method) + envelope*len(m.Payload.blobs)
	if m.Meta != nil {
		bound += envelope + escaped*(len(m.Meta.ID)+len(m.Meta.Name)+len(m.Meta.Tag)+len(m.Meta.Traceparent)+len(m.Meta.Pool)+len(m.Meta.OutputFile))
	}
	if m.Error != nil {
		bound += escaped * (len(m.Error.Message) + len(m.Error.Data))
	}
	if bound <= limit {
		return bound
	}
	short := *m
	cut := max(len(m.Payload.json)-1, 0)
	short.Payload.json = m.Payload.json[:len(m.Payload.json)-cut]
	return len(short.Append(nil)) + cut
}
