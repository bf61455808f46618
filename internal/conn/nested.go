package conn

import (
	"context"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/runner"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

var errNotNested = wire.Errorf(protocol.CodeUnavailable, "nested jobs are not available: the capability is not in effect")

// relayNested is a host's handler for the jobs that its worker sends.
func (c *Conn) relayNested(x *Incoming) {
	if !c.Has(protocol.CapNested) {
		x.Reply(wproto.Outcome{Error: errNotNested})
		return
	}
	x.relay(c.host.Nested(x.parent, x.Request))
}

// Submit implements wproto.Runner with the worker's host, as a job nested within x.
func (x *Incoming) Submit(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	c := x.server.conn
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if !c.Has(protocol.CapNested) || x.id.Int() == 0 {
		return nil, errNotNested
	}
	if !c.Has(protocol.CapBlobs) {
		req.Params = wire.Inline(req.Params)
	}
	if deadline, ok := ctx.Deadline(); ok && deadline != x.deadline && req.Timeout == 0 {
		req.Timeout = max(time.Until(deadline), 1)
	}
	if err := wire.CheckRequest(&req, c.limits); err != nil {
		return nil, err
	}
	j := c.newRemoteJob()
	if wire.WantsOutput(&req) {
		if err := j.RouteOutput(&req); err != nil {
			return nil, err
		}
	}
	j.send(&req, x.id.Int())
	unwatch := context.AfterFunc(ctx, j.Cancel)
	j.WhenDone(func() { unwatch() })
	return j.Job(), nil
}

// remoteJob is a request that a worker has sent to its host.
type remoteJob struct {
	runner.Driver
	conn *Conn
	id   uint64
}

func (c *Conn) newRemoteJob() *remoteJob {
	j := &remoteJob{conn: c, id: c.calls.lastID.Add(1)}
	j.Init(j.id, time.Now(), j)
	return j
}

// send writes the request, and has its answer read.
func (j *remoteJob) send(req *wproto.Request, parent uint64) {
	c := j.conn
	c.send(j.id, req, &j.Driver, parent)
	c.out.flush()
	c.server.attend()
	if c.server.inputEnded.Load() {
		c.abandonCalls()
	}
}

func (*remoteJob) Assist() {}

func (j *remoteJob) Cancel() {
	j.conn.Cancel(j.id)
	j.conn.out.flush()
}

func (j *remoteJob) Signal(sig syscall.Signal) error {
	params, _ := protocol.Encode(wire.Control{ID: wire.IntID(j.id), Signal: unix.SignalName(sig)})
	ask := j.conn.newRemoteJob()
	ask.send(&wproto.Request{Method: protocol.MethodSignal, Params: params}, 0)
	outcome, _ := ask.Job().Wait(context.Background())
	for _, known := range []error{wproto.ErrNotRunning, wproto.ErrShared} {
		if outcome.Error != nil && outcome.Error.Message == known.Error() {
			return known
		}
	}
	return outcome.Err()
}

// finishCall takes the host's reply to one of the worker's requests.
func (c *Conn) finishCall(m *wire.Message) {
	call, open := c.calls.remove(m.ID.Int())
	if open {
		call.Job.Finish(m.Outcome(), time.Now())
	}
}

// abandonCalls ends the worker's requests, which can no longer be answered.
func (c *Conn) abandonCalls() {
	c.calls.mu.Lock()
	open := c.calls.open
	c.calls.open = nil
	c.calls.mu.Unlock()
	for _, call := range open {
		call.Job.Finish(wproto.Outcome{Error: wire.Errorf(protocol.CodeCrashed, "the host has closed the wire")}, time.Now())
	}
}
