package worker

import (
	"context"
	"syscall"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/peer"
	"github.com/wproto/wproto/protocol"
)

type localKey struct{}

// localJob is a job that runs in its caller's process.
type localJob struct {
	wproto.Driver
	worker *Worker
	req    wproto.Request
	ctx    context.Context
	cancel context.CancelFunc
	ahead  chan struct{} // holds a token for each item that its reader has yet to take
}

func (j *localJob) Cancel()                   { j.cancel() }
func (*localJob) Signal(syscall.Signal) error { return wproto.ErrShared }
func (*localJob) Assist()                     {}

// Release implements wproto.Meter.
func (j *localJob) Release(int) { <-j.ahead }

type localHost struct{ job *localJob }

func (localHost) Limits() protocol.Limits { return protocol.Limits{}.OrDefault() }
func (localHost) LogLevel() string        { return "trace" }

func (h localHost) Push(u wproto.Update) error {
	j := h.job
	switch {
	case u.Kind == wproto.LogUpdate && !j.req.Logs:
		return peer.ErrUnwanted
	case u.Kind != wproto.ItemUpdate:
		j.Push(u, 0, nil)
		return nil
	}
	select {
	case j.ahead <- struct{}{}:
		j.Push(u, 0, j)
		return nil
	case <-j.ctx.Done():
		return j.ctx.Err()
	}
}

// Submit runs a job in this process, on a goroutine of its own, with the same binding, hooks and errors as under a
// host. The first call runs OnStart with no arguments. It is meant for tests.
func (w *Worker) Submit(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	if _, err := w.start(wproto.Payload{}); err != nil {
		return nil, peer.Errorf(protocol.CodeStartup, "start-up failed: %v", err)
	}
	if err := peer.Check(&req, protocol.Limits{}.OrDefault()); err != nil {
		return nil, err
	}
	if req.WantsOutput() {
		return nil, peer.Errorf(protocol.CodeUnavailable, "a job in its caller's process has no output of its own")
	}
	req.Params = req.Params.Inline() // the handler may keep or change its bytes
	j := &localJob{worker: w, req: req, ahead: make(chan struct{}, 64)}
	ctx = context.WithValue(ctx, localKey{}, j)
	if req.Timeout > 0 {
		ctx, j.cancel = context.WithTimeout(ctx, req.Timeout)
	} else {
		ctx, j.cancel = context.WithCancel(ctx)
	}
	j.ctx = ctx
	j.Init(w.lastID.Add(1), time.Now(), j)
	j.Start(0, time.Now())
	go func() {
		defer j.cancel()
		outcome, spoiled := w.run(ctx, &j.req)
		if spoiled != nil {
			reportSpoiled(spoiled)
		}
		j.Finish(outcome, time.Now())
	}()
	return j.Job(), nil
}
