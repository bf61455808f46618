// Package cluster runs jobs on many machines, through a NATS JetStream server of version 2.11 or later.
//
// A job waits in a work-queue stream. A second stream holds one record for each id and attempt, which changes only by
// compare-and-set: a consumer creates it as a claim before it starts the job, renews it while the job runs, and turns
// it into the outcome before it acknowledges. An outcome is final, and is the only record that expires.
package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Config describes a queue. Only Queue is required.
type Config struct {
	// Queue is its name: up to 64 letters, digits, - or _.
	Queue string
	// Retention is how long an outcome is kept, and with it the memory of its id; at least a second. By default it is
	// what the queue already has, or 24 h.
	Retention time.Duration
	// Replicas is how many servers hold the queue; by default what it already has. A new queue gets 3 where
	// the cluster can hold them, and otherwise 1.
	Replicas int
	// Lease is the silence after which this consumer's machine counts as dead; 30 s by default, and at least 100 ms.
	Lease time.Duration
	// Logger is hclog.Default() by default.
	Logger hclog.Logger
}

// Queue is a [wproto.Runner] whose jobs run wherever [Queue.Consume] is called. It is safe for concurrent use.
type Queue struct {
	cfg           Config
	nc            *nats.Conn
	js            jetstream.JetStream
	jobs, records jetstream.Stream
	self          string // unique to this Queue
	serial        atomic.Uint64
	notices       *nats.Subscription
	outbox        batcher

	life context.Context // ends with Close
	end  context.CancelFunc
	work sync.WaitGroup // the sweep and cancellations; added to under mu

	restoring sync.Mutex
	restored  time.Time // under restoring

	mu        sync.Mutex
	consumers map[*consumer]struct{}
	closed    bool
	waiting   map[string][]*waiter // by key
}

const durable = "consumers"

var validName = regexp.MustCompile(`^[\w-]{1,64}$`)

// Open creates or finds a queue; ctx bounds only that. The caller must Close it before nc, which should reconnect
// without limit.
func Open(ctx context.Context, nc *nats.Conn, cfg Config) (*Queue, error) {
	cfg.Lease, cfg.Logger = cmp.Or(cfg.Lease, 30*time.Second), cmp.Or(cfg.Logger, hclog.Default())
	switch {
	case !validName.MatchString(cfg.Queue):
		shown := cfg.Queue[strings.LastIndexByte(cfg.Queue, '@')+1:] // it could be a URL with a password
		return nil, fmt.Errorf("a queue name has 1 to 64 letters, digits, - or _, unlike %.80q", shown)
	case cfg.Retention != 0 && cfg.Retention < time.Second:
		return nil, fmt.Errorf("retention must be at least 1s, not %v", cfg.Retention)
	case cfg.Lease < 100*time.Millisecond:
		return nil, fmt.Errorf("the lease must be at least 100ms, not %v", cfg.Lease)
	case cfg.Replicas < 0:
		return nil, fmt.Errorf("replicas must be at least 1, not %d", cfg.Replicas)
	}
	q := &Queue{cfg: cfg, nc: nc, self: rand.Text()[:20], waiting: map[string][]*waiter{}, consumers: map[*consumer]struct{}{}}
	if err := q.open(ctx); err != nil {
		return nil, fmt.Errorf("cannot open queue %s on JetStream: %w", cfg.Queue, err)
	}
	q.life, q.end = context.WithCancel(context.Background())
	created := q.jobs.CachedInfo().Created
	q.work.Go(func() { q.sweep(created) })
	return q, nil
}

func (q *Queue) open(ctx context.Context) (err error) {
	q.js, err = jetstream.New(q.nc, jetstream.WithPublishAsyncTimeout(replyWait), jetstream.WithPublishAsyncMaxPending(math.MaxInt))
	if err != nil {
		return err
	}
	err = q.openStreams(ctx)
	if err != nil {
		return err
	}
	found := q.records.CachedInfo().Config
	if !found.AllowMsgTTL {
		return errors.New("it takes nats-server 2.11 or later")
	}
	q.cfg.Retention, err = time.ParseDuration(found.Metadata["retention"])
	if err != nil {
		return fmt.Errorf("the retention in the metadata of stream %s: %w", found.Name, err)
	}
	q.notices, err = q.nc.Subscribe(q.subject("done", q.self+".*.*"), q.noticed)
	if err != nil {
		return err
	}
	return q.notices.SetPendingLimits(-1, -1) // there is one for each job in flight
}

func (q *Queue) subject(kind, rest string) string {
	return "wproto." + q.cfg.Queue + "." + kind + "." + rest
}

// unique returns a name that nobody else makes.
func (q *Queue) unique() string { return q.self + "-" + strconv.FormatUint(q.serial.Add(1), 10) }

// Closed returns a channel that is closed once Close has been called.
func (q *Queue) Closed() <-chan struct{} { return q.life.Done() }

// Close stops waiting for jobs, once the cancellations asked for so far are stored. The jobs stay queued or running,
// for [Queue.Attach]; here they end as cancelled, with a message that says so. Consume should have returned first.
// It leaves the connection open, and always returns nil.
func (q *Queue) Close() error {
	for _, w := range q.waiters() {
		if w.ctx.Err() != nil {
			w.abandon()
		}
	}
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	q.end()
	q.work.Wait()
	q.js.CleanupPublisher()
	_ = q.notices.Unsubscribe() // fails only if it has already ended
	for _, w := range q.waiters() {
		w.giveUp(errors.New("the queue was closed"))
	}
	return nil
}
