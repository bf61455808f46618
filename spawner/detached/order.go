package detached

import (
	"bytes"
	"io"
	"math"
	"net"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/frame"
	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
)

// order is what a starter tells a supervisor. It travels in gob over a socket, and is never stored.
type order struct {
	Dir          jobDir
	Log, Program string
	Retry        *wproto.RetryPolicy

	Command, Env                 []string
	WorkDir                      string
	Args                         parcel
	Limits                       protocol.Limits
	Timeout, StartTimeout, Grace time.Duration
	MemoryLimit                  int64

	Method, Name, Tag, Traceparent string
	Params                         parcel
}

// answer is the supervisor's reply: that the job has started, or why it has not.
type answer struct {
	Refusal *protocol.Error
}

func (o *order) unpack() (cfg spawner.Config, req wproto.Request, err error) {
	cfg = spawner.Config{
		Command: o.Command, Dir: o.WorkDir, Env: o.Env, Workers: 1, Limits: o.Limits,
		Timeout: o.Timeout, StartTimeout: o.StartTimeout, Grace: o.Grace, MemoryLimit: o.MemoryLimit,
	}
	req = wproto.Request{Method: o.Method, Name: o.Name, Tag: o.Tag, Traceparent: o.Traceparent, OutputFile: o.Log, Watch: true}
	if o.Args != nil {
		if cfg.Args, err = o.Args.open(); err != nil {
			return cfg, req, err
		}
	}
	req.Params, err = o.Params.open()
	return cfg, req, err
}

// parcel is a payload in the wire form of a result, so that its blobs stay blobs. An absent payload is nil.
type parcel [][]byte

func wrap(p wproto.Payload) parcel {
	if p.Size() == 0 {
		return nil
	}
	m := protocol.Message{ID: protocol.IntID(1), Reply: true, Payload: p}
	pieces := parcel{m.Append(nil)}
	_, blobs := p.Parts()
	for _, blob := range blobs {
		pieces = append(pieces, blob.Data)
	}
	return pieces
}

func (p parcel) open() (wproto.Payload, error) {
	if p == nil {
		return wproto.Payload{}, nil
	}
	m, fault := protocol.Parse(bytes.TrimSpace(p[0]))
	if fault != nil {
		return wproto.Payload{}, fault
	}
	_, blobs := m.Payload.Parts()
	r := frame.NewReader(new(net.Buffers(p[1:])))
	for r.Expect(blobs, math.MaxInt); r.Expecting(); r.Fill() {
		if r.Ready() {
			return wproto.Payload{}, io.ErrUnexpectedEOF
		}
	}
	return m.Payload, nil
}
