package submit

import (
	"cmp"
	"context"
	"math"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
	"github.com/wproto/wproto/spawner/cluster"
)

// closeWait is how long a command that is stopping waits for the server to settle its jobs.
const closeWait = 5 * time.Second

// Ownership says what the jobs on a queue are to the command that has put them there.
type Ownership int

// The kinds of Ownership.
const (
	Owned     Ownership = iota // the command is their caller, so its end is their cancellation
	Resumable                  // the same, and one that an earlier run has cancelled is to run after all
	Relayed                    // only the command's client may cancel them
)

// sender submits to a queue as to a pool: with default time limits, and with jobs that end when it closes, unless they
// are relayed.
type sender struct {
	queue     *cluster.Queue
	cfg       spawner.Config
	jobs      Ownership
	draining  atomic.Bool
	open      context.Context
	unsettled *semaphore.Weighted // one unit for each job that close waits for
	close     func()
}

// OnQueue returns a Runner that stores its jobs on queue, and calls disconnect when it closes. Of cfg it uses the time
// limits and the Logger, which is required.
func OnQueue(queue *cluster.Queue, disconnect func(), jobs Ownership, cfg spawner.Config, opts Options) *Runner {
	s := newSender(queue, disconnect, jobs, cfg)
	r := &Runner{target: s, remote: s, opts: opts}
	r.start()
	return r
}

func newSender(queue *cluster.Queue, disconnect func(), jobs Ownership, cfg spawner.Config) *sender {
	open, end := context.WithCancel(context.Background())
	s := &sender{queue: queue, cfg: cfg, jobs: jobs, open: open, unsettled: semaphore.NewWeighted(math.MaxInt64)}
	s.close = sync.OnceFunc(func() {
		end()
		ctx, cancel := context.WithTimeout(context.Background(), closeWait)
		defer cancel()
		err := s.unsettled.Acquire(ctx, math.MaxInt64)
		if err != nil {
			cfg.Logger.Warn("some jobs have no outcome yet, and may still run")
		}
		disconnect()
	})
	return s
}

// WithLimits gives a request cfg's time limits, unless it has its own.
func WithLimits(req wproto.Request, cfg spawner.Config) wproto.Request {
	req.Timeout, req.QueueTimeout = cmp.Or(req.Timeout, cfg.Timeout), cmp.Or(req.QueueTimeout, cfg.QueueTimeout)
	return req
}

// drain takes back the jobs that no consumer has taken, unless they are relayed.
func (s *sender) drain() {
	if s.jobs != Relayed {
		s.draining.Store(true)
		s.queue.Withdraw()
	}
}

// Submit implements wproto.Runner.
func (s *sender) Submit(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	id := req.ID
	for run := 2; ; run++ {
		job, err := s.store(ctx, WithLimits(req, s.cfg))
		if s.draining.Load() {
			s.queue.Withdraw() // drain may have come before the job
			return job, err
		}
		if err != nil || s.jobs != Resumable || job.Status() != wproto.Cancelled {
			return job, err
		}
		req.ID = id + "." + strconv.Itoa(run) // an id keeps its outcome
	}
}

func (s *sender) store(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	err := s.unsettled.Acquire(s.open, 1)
	if err != nil {
		return nil, errStopping
	}
	if s.jobs == Relayed {
		defer s.unsettled.Release(1)
		job, err := s.queue.Submit(context.WithoutCancel(ctx), req)
		if err != nil {
			return nil, wire.AsError(err, protocol.CodeInternal) // not as rejected: it may have been stored
		}
		return job, nil
	}
	ctx, cancel := context.WithCancel(ctx)
	unlink := context.AfterFunc(s.open, cancel)
	release := func() {
		unlink()
		cancel()
		s.unsettled.Release(1)
	}
	job, err := s.queue.Submit(ctx, req)
	if err != nil {
		release()
		return nil, err
	}
	job.OnDone(release)
	return job, nil
}
