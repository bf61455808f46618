package wire

import (
	"math"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/protocol"
)

// CreditWindow is how many bytes of a job's items can be on their way to its reader.
const CreditWindow = 256 << 10

// Meta is a request's context, or a reply's word about its worker. A new field of a request needs a line here, one in
// [Request] and one in [Message.Request].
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

// WantsOutput reports whether a job's output is its own.
func WantsOutput(req *wproto.Request) bool {
	return req.Output != wproto.OutputLogged || req.OutputFile != ""
}

// Request returns req as a message with no id. It is the inverse of [Message.Request], except that the sender keeps
// the output file, and writes it itself.
func Request(req *wproto.Request) Message {
	m := Message{Method: req.Method, Payload: req.Params}
	meta := Meta{
		Timeout: milliseconds(req.Timeout), QueueTimeout: milliseconds(req.QueueTimeout), Attempt: req.Attempt,
		Name: req.Name, Tag: req.Tag, Traceparent: req.Traceparent,
		ID: req.ID, Watch: req.Watch, Pool: req.Pool, Depth: req.Depth, Output: WantsOutput(req),
	}
	if req.Stream || meta.Output {
		meta.Credit, meta.List = CreditWindow, !req.Stream
	}
	if meta != (Meta{}) {
		m.Meta = new(meta)
	}
	return m
}

// Request returns the request that m stands for.
func (m *Message) Request() wproto.Request {
	meta := m.Meta
	if meta == nil {
		return wproto.Request{Method: m.Method, Params: m.Payload}
	}
	req := wproto.Request{
		Method: m.Method, Params: m.Payload,
		Timeout: duration(meta.Timeout), QueueTimeout: duration(meta.QueueTimeout), Attempt: meta.Attempt,
		Name: meta.Name, Tag: meta.Tag, Traceparent: meta.Traceparent,
		ID: meta.ID, Watch: meta.Watch, Pool: meta.Pool, Depth: meta.Depth,
		Stream: meta.Credit > 0 && !meta.List, OutputFile: meta.OutputFile,
	}
	if meta.Output {
		req.Output = wproto.OutputLive
	}
	return req
}

// milliseconds rounds up, so that a short limit does not turn into none.
func milliseconds(d time.Duration) int64 {
	if d <= 0 {
		return 0
	}
	return int64((d-1)/time.Millisecond) + 1
}

func duration(ms int64) time.Duration {
	return time.Duration(min(max(ms, 0), math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}

// CheckRequest returns the error that req gets in place of being sent, or nil if it can be.
func CheckRequest(req *wproto.Request, limits protocol.Limits) *wproto.Error {
	if IsControl(req.Method) {
		return Errorf(protocol.CodeMethodNotFound, "method not found: %s (names that start with rpc. are the protocol's)", req.Method)
	}
	if req.Input != nil {
		return Errorf(protocol.CodeUnavailable, "live input is only for a command on a local pool")
	}
	m := Request(req)
	m.ID = IntID(math.MaxInt64) // as long as any that it will get
	return m.Check(limits)
}

// Size returns an upper bound on the bytes that req takes on the wire, unless its labels need escapes.
func Size(req *wproto.Request) int {
	const envelope = 96
	return envelope + req.Params.Size() + len(req.Method) + len(req.ID) + len(req.Name) + len(req.Tag) + 2*len(req.Traceparent)
}
