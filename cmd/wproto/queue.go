package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/semaphore"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner"
	"github.com/wproto/wproto/spawner/cluster"
)

// cancelWait is how long a command that is stopping waits for the outcomes of the jobs that it has cancelled.
const cancelWait = 5 * time.Second

// connected is a queue with a connection of its own.
type connected struct {
	*cluster.Queue
	conn *nats.Conn
}

// open fails if no server answers now. A connection that is lost later is made again, without end.
func (q *queueFlags) open(ctx context.Context, log hclog.Logger) (*connected, error) {
	opts := []nats.Option{
		nats.Name(q.cmd.CommandPath()), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(), nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { log.Warn("lost the connection to NATS", "error", err) }),
		nats.ReconnectHandler(func(c *nats.Conn) { log.Info("connected to NATS again", "server", c.ConnectedAddr()) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Error("NATS reports an error", "error", err) }),
	}
	if q.creds != "" {
		opts = append(opts, nats.UserCredentials(q.creds))
	}
	if q.ca != "" {
		opts = append(opts, nats.RootCAs(q.ca))
	}
	if q.cert != "" {
		opts = append(opts, nats.ClientCert(q.cert, q.key))
	}
	conn, err := nats.Connect(q.url, opts...)
	if err != nil {
		return nil, fmt.Errorf("cannot connect to NATS: %w", err)
	}
	cfg := q.cfg
	cfg.Logger = log
	queue, err := cluster.Open(ctx, conn, cfg)
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &connected{queue, conn}, nil
}

// close leaves the queue's jobs as they are.
func (c *connected) close() {
	_ = c.Close() // nothing more is asked of the queue
	c.conn.Close()
}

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
		return nil, wproto.ErrClosed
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
