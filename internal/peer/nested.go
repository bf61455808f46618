package peer

import (
	"context"
	"errors"
	"math"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/protocol"
)

// serve passes a worker's own request, or a control message about one, to the serving loop.
func (l *Link) serve(m *protocol.Message) {
	if l.server == nil {
		able := append(slices.DeleteFunc(slices.Clone(l.able), func(c string) bool { return c == protocol.CapLog }), protocol.CapPool)
		l.server = &Server{
			Handle: l.handleNested, Pool: true, out: l.Writer, limits: l.limits.Min(l.Welcome.Limits),
			slots: math.MaxInt, abilities: able, started: true, reading: true,
		}
	}
	if l.server.swamped() {
		l.violated(errors.New("it goes on sending requests, and does not read their replies"))
		return
	}
	l.flushBatch() // its parent may have got its slot from a reply in there
	l.server.take(m, nil, nil)
	go l.server.work()
}

func (l *Link) handleNested(x *Exchange) {
	Relay(runnerFunc(func(req wproto.Request) (*wproto.Job, error) {
		if !l.Has(protocol.CapNested) || l.OnRequest == nil {
			return nil, errNotNested
		}
		return l.OnRequest(x.parent, req)
	}))(x)
}

var errNotNested = Errorf(protocol.CodeUnavailable, "nested jobs are not available: the capability is not in effect")

type runnerFunc func(wproto.Request) (*wproto.Job, error)

func (f runnerFunc) Submit(_ context.Context, req wproto.Request) (*wproto.Job, error) { return f(req) }

// Submit implements wproto.Runner with the worker's host, as a job nested within x.
func (x *Exchange) Submit(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	s := x.server
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if s.client == nil || x.id.Int() == 0 {
		return nil, errNotNested
	}
	if !s.has(protocol.CapBlobs) {
		req.Params = req.Params.Inline()
	}
	if deadline, ok := ctx.Deadline(); ok && deadline != x.deadline && req.Timeout == 0 {
		req.Timeout = max(time.Until(deadline), 1)
	}
	if err := Check(&req, s.limits); err != nil {
		return nil, err
	}
	j := &remoteJob{server: s}
	j.Init(s.client.NextID(), time.Now(), j)
	if req.WantsOutput() {
		if err := j.RouteOutput(&req); err != nil {
			return nil, err
		}
	}
	j.id = s.client.send(&req, &j.Driver, x.id.Int())
	unwatch := context.AfterFunc(ctx, j.Cancel)
	j.Job().OnDone(func() { unwatch() })
	s.awaitHost()
	return j.Job(), nil
}

// awaitHost writes what has been put, and has the answer read.
func (s *Server) awaitHost() {
	s.out.Flush()
	if s.attend(); s.unmetered.Load() {
		s.client.abandon()
	}
}

// remoteJob is a nested job, as its parent sees it.
type remoteJob struct {
	wproto.Driver
	server *Server
	id     uint64
}

func (*remoteJob) Assist() {}

func (j *remoteJob) Cancel() {
	j.server.client.Cancel(j.id)
	j.server.out.Flush()
}

func (j *remoteJob) Signal(sig syscall.Signal) error {
	ask := &remoteJob{server: j.server}
	ask.Init(0, time.Now(), ask)
	params, _ := protocol.Encode(protocol.Control{ID: protocol.IntID(j.id), Signal: unix.SignalName(sig)})
	j.server.client.Send(&wproto.Request{Method: protocol.MethodSignal, Params: params}, &ask.Driver)
	j.server.awaitHost()
	outcome, _ := ask.Job().Wait(context.Background())
	for _, known := range []error{wproto.ErrNotRunning, wproto.ErrShared} {
		if outcome.Error != nil && outcome.Error.Message == known.Error() {
			return known
		}
	}
	return outcome.Err()
}

// answered takes a reply or a notification about one of the worker's own requests.
func (s *Server) answered(m *protocol.Message, size int) {
	if !m.Reply {
		_ = s.client.notified(m, size) // a host that oversteps its credit only loses that item
	} else if call, open := s.client.lookup(m.ID.Int()); open {
		reply, _ := s.client.settle(m)
		call.Job.Finish(reply.Outcome, time.Now())
	}
}

// abandon ends the jobs that can no longer be answered.
func (c *Client) abandon() {
	c.mu.Lock()
	open := c.open
	c.open = nil
	c.mu.Unlock()
	for _, call := range open {
		call.Job.Finish(wproto.Outcome{Error: Errorf(protocol.CodeCrashed, "the host has closed the wire")}, time.Now())
	}
}

// command answers a control request from a pool's client. It returns false if there is no such method.
func (s *Server) command(m *protocol.Message) (_ *protocol.Error, known bool) {
	resize := m.Method == protocol.MethodResize && s.Resize != nil
	if !s.has(protocol.CapPool) || !resize && m.Method != protocol.MethodSignal {
		return nil, false
	}
	var params protocol.Control
	if err := m.Payload.Decode(&params); err != nil {
		return protocol.Errorf(protocol.CodeInvalidParams, "invalid params: %v", err), true
	}
	err := wproto.ErrNotRunning
	switch sig, x := unix.SignalNum(params.Signal), s.find(params.ID); {
	case resize:
		err = s.Resize(params.Workers)
	case sig == 0:
		return protocol.Errorf(protocol.CodeInvalidParams, "invalid params: %.40q is not a signal's name", params.Signal), true
	case x != nil && x.job.Load() != nil:
		err = x.job.Load().Signal(sig)
	}
	if err != nil {
		return protocol.Errorf(protocol.CodeUnavailable, "%v", err), true
	}
	return nil, true
}
