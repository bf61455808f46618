package peer

import (
	"math"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/protocol"
)

// Message returns req as a request with no id. It is the inverse of [RequestOf].
func Message(req *wproto.Request) protocol.Message {
	m := protocol.Message{Method: req.Method, Payload: req.Params}
	meta := protocol.Meta{
		Timeout: milliseconds(req.Timeout), QueueTimeout: milliseconds(req.QueueTimeout), Attempt: req.Attempt,
		Name: req.Name, Tag: req.Tag, Traceparent: req.Traceparent,
		ID: req.ID, Watch: req.Watch, Pool: req.Pool, Depth: req.Depth,
	}
	if meta.Output = req.WantsOutput(); req.Stream || meta.Output {
		meta.Credit, meta.List = creditWindow, !req.Stream
	}
	if meta != (protocol.Meta{}) {
		m.Meta = new(meta)
	}
	return m
}

// RequestOf returns the request that m stands for.
func RequestOf(m *protocol.Message) wproto.Request {
	req := wproto.Request{Method: m.Method, Params: m.Payload}
	if meta := m.Meta; meta != nil {
		req.Timeout, req.QueueTimeout, req.Attempt = duration(meta.Timeout), duration(meta.QueueTimeout), meta.Attempt
		req.ID, req.Name, req.Tag, req.Traceparent = meta.ID, meta.Name, meta.Tag, meta.Traceparent
		req.Watch, req.Pool, req.Depth, req.OutputFile = meta.Watch, meta.Pool, meta.Depth, meta.OutputFile
		if req.Stream = meta.Credit > 0 && !meta.List; meta.Output {
			req.Output = wproto.OutputLive
		}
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

// Check returns the error that req gets in place of being sent, or nil if it can be.
func Check(req *wproto.Request, limits protocol.Limits) *wproto.Error {
	if isControl(req.Method) {
		return Errorf(protocol.CodeMethodNotFound, "method not found: %s (names that start with rpc. are the protocol's)", req.Method)
	}
	if req.Input != nil {
		return Errorf(protocol.CodeUnavailable, "live input is only for a command on a local pool")
	}
	m := Message(req)
	m.ID = protocol.IntID(math.MaxInt64) // as long as any that it will get
	if err := limits.Check(&m); err != nil {
		return Errorf(err.Code, "%s", err.Message)
	}
	return nil
}

// Size returns an upper bound on the bytes that req takes on the wire, unless its labels need escapes.
func Size(req *wproto.Request) int {
	const envelope = 96
	return envelope + req.Params.Size() + len(req.Method) + len(req.ID) + len(req.Name) + len(req.Tag) + 2*len(req.Traceparent)
}
