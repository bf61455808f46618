package main

import (
	"cmp"
	"context"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/peer"
	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
)

// cancelWait is how long a command that is stopping waits for the outcomes of the jobs that it has cancelled.
const cancelWait = 5 * time.Second

// sender submits to a queue as to a pool: with default time limits, and with jobs that end when it closes.
type sender struct {
	queue      *connected
	cfg        spawner.Config
	open       context.Context
	unfinished *semaphore.Weighted // one unit for each job
	close      func()
}

func newSender(queue *connected, cfg spawner.Config) *sender {
	open, cancelJobs := context.WithCancel(context.Background())
	s := &sender{queue: queue, cfg: cfg, open: open, unfinished: semaphore.NewWeighted(math.MaxInt64)}
	s.close = sync.OnceFunc(func() {
		cancelJobs()
		ctx, cancel := context.WithTimeout(context.Background(), cancelWait)
		defer cancel()
		if s.unfinished.Acquire(ctx, math.MaxInt64) != nil {
			cfg.Logger.Warn("some cancelled jobs have no outcome yet, and may still run")
		}
		queue.close()
	})
	return s
}

// withLimits gives a request the flags' time limits, unless it has its own.
func withLimits(req wproto.Request, cfg spawner.Config) wproto.Request {
	req.Timeout, req.QueueTimeout = cmp.Or(req.Timeout, cfg.Timeout), cmp.Or(req.QueueTimeout, cfg.QueueTimeout)
	return req
}

// Submit implements wproto.Runner.
func (s *sender) Submit(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	if s.unfinished.Acquire(s.open, 1) != nil {
		return nil, peer.Errorf(protocol.CodeClosed, "the queue is closed")
	}
	ctx, cancel := context.WithCancel(ctx)
	unlink := context.AfterFunc(s.open, cancel)
	release := func() {
		unlink()
		cancel()
		s.unfinished.Release(1)
	}
	job, err := s.queue.Submit(ctx, withLimits(req, s.cfg))
	if err != nil {
		release()
		return nil, err
	}
	job.OnDone(release)
	return job, nil
}
