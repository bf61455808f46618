package protocol

import (
	"cmp"

	"github.com/wproto/wproto/internal/frame"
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
