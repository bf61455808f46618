package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner"
)

const pullWait = 500 * time.Millisecond

// consumer is one call of Consume.
type consumer struct {
	*Queue
	pool     *spawner.Pool
	pulling  context.Context // ends when the drain begins
	storing  context.Context // ends when the drain stops waiting for the server
	busy     atomic.Int64    // deliveries that take up room in the pool
	freed    chan struct{}
	running  sync.Map // a channel for each holder, which has it look at its claim
	handlers sync.WaitGroup
	health   health
	next     chan *delivery // to a handler that has finished its last
}

// Consume runs the queue's jobs on pool, taking only as many as that has room for, and none while its workers cannot
// start. It backs off while they die on one job after another; see [Queue.Health].
//
// When ctx ends, it lets the jobs that have started finish, stores their outcomes and returns nil. Closing the pool
// cuts that short. It fails if the pool, the Queue or the connection is closed first. The caller closes the pool.
func (q *Queue) Consume(ctx context.Context, pool *spawner.Pool) error {
	pulling, drain := context.WithCancel(ctx)
	defer drain()
	storing, giveUp := context.WithCancel(q.life)
	defer giveUp()
	c := &consumer{Queue: q, pool: pool, pulling: pulling, storing: storing, freed: make(chan struct{}, 1), next: make(chan *delivery)}
	q.mu.Lock()
	q.consumers[c] = struct{}{}
	q.mu.Unlock()
	defer func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		delete(q.consumers, c)
	}()
	stops, err := q.nc.Subscribe(q.subject("stop", "*"), func(m *nats.Msg) {
		if look, ok := c.running.Load(m.Subject[strings.LastIndexByte(m.Subject, '.')+1:]); ok {
			nudge(look.(chan struct{}))
		}
	})
	if err == nil {
		err = c.pull()
		drain()
		go func() { c.outlast(); giveUp() }()
		c.handlers.Wait()
		_ = stops.Unsubscribe()          // fails only if it has already ended
		_ = q.nc.FlushTimeout(replyWait) // a lost acknowledgement costs only a redelivery
	}
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("cannot consume queue %s: %w", q.cfg.Queue, err)
	}
	return nil
}

// outlast returns once a drain should no longer wait for the server: the pool is closed, or the server has been away
// for long.
func (c *consumer) outlast() {
	for seen := time.Now(); sleep(c.storing, pause) && time.Since(seen) < submitWait; {
		if _, err := c.pool.Slots(); errors.Is(err, wproto.ErrClosed) {
			return
		}
		if c.nc.IsConnected() {
			seen = time.Now()
		}
	}
}

func (c *consumer) pull() error {
	inbox, err := c.nc.SubscribeSync(c.nc.NewInbox())
	if err != nil {
		return err
	}
	defer func() { _ = inbox.Unsubscribe() }()             // fails only if it has already ended
	if err := inbox.SetPendingLimits(-1, -1); err != nil { // the pool's room bounds it
		return err
	}
	largest, err := c.join(true)
	if err != nil {
		return err
	}
	recheck := time.NewTicker(pause)
	defer recheck.Stop()
	for c.pulling.Err() == nil {
		runtime.Gosched() // jobs that are just ending make this a larger pull
		slots, err := c.pool.Slots()
		room := c.health.allow(min(slots-int(c.busy.Load()), largest), time.Now())
		switch {
		case errors.Is(err, wproto.ErrClosed):
			return err
		case err == nil && slots == 0:
			return errors.New("the pool has no worker command")
		case c.life.Err() != nil:
			return errors.New("the queue is closed")
		case c.nc.IsClosed():
			return nats.ErrConnectionClosed
		case room <= 0 || !c.nc.IsConnected():
			select {
			case <-c.freed:
			case <-recheck.C:
			case <-c.pulling.Done():
			}
		default:
			err = c.fetch(inbox, room)
			if err == nil {
				continue
			}
			c.cfg.Logger.Warn("cannot pull jobs", "error", err)
			if errors.Is(err, nats.ErrPermissionViolation) {
				return err
			}
			if !sleep(c.pulling, pullWait) {
				return nil
			}
			largest, err = c.join(false)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// join finds the durable consumer that all machines share, and creates it if it is gone. With configure, it gives it
// this machine's settings in any case. It returns the largest pull that the server allows.
func (c *consumer) join(configure bool) (largest int, err error) {
	// Each consumer bounds what it holds. The default MaxAckPending would cap all of them together at 1000 jobs.
	cfg := jetstream.ConsumerConfig{
		Durable: durable, AckPolicy: jetstream.AckExplicitPolicy, AckWait: c.cfg.Lease / 2,
		MaxAckPending: -1, MaxDeliver: -1, MaxWaiting: 1 << 16,
	}
	err = c.persist(c.pulling, func(ctx context.Context) error {
		shared, err := c.jobs.Consumer(ctx, durable)
		if errors.Is(err, jetstream.ErrConsumerNotFound) || err == nil && configure {
			shared, err = c.jobs.CreateOrUpdateConsumer(ctx, cfg)
		}
		if err == nil {
			largest = cmp.Or(shared.CachedInfo().Config.MaxRequestBatch, math.MaxInt)
		}
		return err
	})
	return largest, err
}

// fetch makes one pull request. jetstream's Fetch subscribes afresh for each, which costs more than a small job.
func (c *consumer) fetch(inbox *nats.Subscription, room int) error {
	next := jetstream.DefaultAPIPrefix + "CONSUMER.MSG.NEXT." + c.streamName("job") + "." + durable
	asked, earlier := time.Now(), c.nc.LastError()
	if err := c.nc.PublishRequest(next, inbox.Subject, fmt.Appendf(nil, `{"batch":%d,"expires":%d}`, room, pullWait)); err != nil {
		return err
	}
	for ; room > 0; room-- {
		m, err := inbox.NextMsg(2 * pullWait)
		switch {
		case err != nil:
			return c.explain(err, earlier, next)
		case m.Reply == "" && m.Header.Get("Status") == "408": // the request has expired
			return nil
		case m.Reply == "":
			return errors.New(m.Header.Get("Description"))
		}
		c.busy.Add(1)
		c.health.took(time.Now())
		d := &delivery{consumer: c, msg: m, key: keyIn(m.Subject), holder: c.unique(), asked: asked}
		select {
		case c.next <- d:
		default:
			c.handlers.Go(func() { c.handle(d) })
		}
	}
	return nil
}

// handle serves d and then others, since growing a new goroutine's stack is a large part of a small job.
func (c *consumer) handle(d *delivery) {
	for {
		d.handle()
		select {
		case d = <-c.next:
		case <-c.pulling.Done():
			return
		}
	}
}

func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
