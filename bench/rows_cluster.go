package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner/cluster"
)

var clusterLoad = load{workers: 16, callers: 256}

var clusterRows = []row{{
	name: "Small jobs through JetStream, 16 at once, 256 callers",
	contenders: []contender{
		clusterLoad.contender(subject, startBridge, goWorker("wproto")...),
		clusterLoad.contender("bare JetStream", startBareJetStream),
	},
	must: target{peer: "bare JetStream", minRate: 0.7},
}}

// startNATS starts a server with an empty store, and returns a connection for the callers and one for the consumer.
func startNATS(c *cleanup) (conns [2]*nats.Conn, err error) {
	dir, err := os.MkdirTemp("", "wproto-bench-")
	if err != nil {
		return conns, err
	}
	c.add(func() error { return os.RemoveAll(dir) })
	server, err := testkit.StartNATS(dir)
	if err != nil {
		return conns, err
	}
	c.add(func() error { server.Stop(); return nil })
	for i := range conns {
		if conns[i], err = nats.Connect(server.URL); err != nil {
			return conns, err
		}
		c.add(func() error { conns[i].Close(); return nil })
	}
	return conns, nil
}

func startBridge(ctx context.Context, c *cleanup, workers int, command []string) (orderFunc, error) {
	queue, err := openBridge(ctx, c, workers, command)
	return func(ctx context.Context, o Order) (Receipt, error) {
		return wproto.Call[Receipt](ctx, queue, "total", o)
	}, err
}

// openBridge returns a queue whose jobs a pool consumes.
func openBridge(ctx context.Context, c *cleanup, workers int, command []string) (*cluster.Queue, error) {
	conns, err := startNATS(c)
	if err != nil {
		return nil, err
	}
	var queues [2]*cluster.Queue
	for i, nc := range conns {
		if queues[i], err = cluster.Open(ctx, nc, cluster.Config{Queue: "bench"}); err != nil {
			return nil, err
		}
		c.add(queues[i].Close)
	}
	pool, err := openPool(ctx, c, workers, command)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	var consumer errgroup.Group
	consumer.Go(func() error { return queues[1].Consume(ctx, pool) })
	c.add(func() error { stop(); return consumer.Wait() })
	return queues[0], nil
}

// startBareJetStream makes the bridge's durable writes and nothing else: it has no workers, leases or cancellation.
func startBareJetStream(ctx context.Context, c *cleanup, workers int, _ []string) (orderFunc, error) {
	return bareJetStreamOf(ctx, c, workers, total)
}

func bareJetStreamOf[P, R any](ctx context.Context, c *cleanup, workers int, job func(P) R) (func(context.Context, P) (R, error), error) {
	conns, err := startNATS(c)
	if err != nil {
		return nil, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	c.add(func() error { fail(nil); return nil })
	if err := consumeBare(ctx, c, conns[1], workers, job, fail); err != nil {
		return nil, err
	}
	js, err := jetstream.New(conns[0])
	if err != nil {
		return nil, err
	}
	var waiting sync.Map
	_, err = conns[0].Subscribe("done.*", func(msg *nats.Msg) {
		if reply, ok := waiting.LoadAndDelete(msg.Subject[len("done."):]); ok {
			reply.(chan []byte) <- msg.Data
		}
	})
	if err != nil {
		return nil, err
	}

	var last atomic.Int64
	return func(_ context.Context, params P) (r R, err error) {
		id, reply := strconv.FormatInt(last.Add(1), 10), make(chan []byte, 1)
		waiting.Store(id, reply)
		body, err := json.Marshal(params)
		if err != nil {
			return r, err
		}
		if _, err := js.Publish(ctx, "jobs."+id, body, jetstream.WithExpectLastSequencePerSubject(0)); err != nil {
			return r, err
		}
		select {
		case body := <-reply:
			return r, json.Unmarshal(body, &r)
		case <-ctx.Done():
			return r, context.Cause(ctx)
		}
	}, nil
}

// consumeBare claims, runs, stores and acknowledges jobs, as many at once as workers.
func consumeBare[P, R any](ctx context.Context, c *cleanup, nc *nats.Conn, workers int, job func(P) R, fail func(error)) error {
	js, err := jetstream.New(nc)
	if err != nil {
		return err
	}
	_, streamErr := js.CreateStream(ctx, jetstream.StreamConfig{Name: "jobs", Subjects: []string{"jobs.*"}, Retention: jetstream.WorkQueuePolicy})
	consumer, consumerErr := js.CreateConsumer(ctx, "jobs", jetstream.ConsumerConfig{Durable: "all", MaxAckPending: -1})
	_, recordsErr := js.CreateStream(ctx, jetstream.StreamConfig{Name: "records", Subjects: []string{"records.*"}, MaxMsgsPerSubject: 1, AllowMsgTTL: true})
	if err := errors.Join(streamErr, consumerErr, recordsErr); err != nil {
		return err
	}
	run := func(msg jetstream.Msg) error {
		id := msg.Subject()[len("jobs."):]
		claim, err := js.Publish(ctx, "records."+id, []byte("claimed"), jetstream.WithExpectLastSequencePerSubject(0))
		if err != nil {
			return err
		}
		var params P
		if err := json.Unmarshal(msg.Data(), &params); err != nil {
			return err
		}
		result, err := json.Marshal(job(params))
		if err != nil {
			return err
		}
		overClaim := jetstream.WithExpectLastSequencePerSubject(claim.Sequence)
		if _, err := js.Publish(ctx, "records."+id, result, overClaim, jetstream.WithMsgTTL(24*time.Hour)); err != nil {
			return err
		}
		return errors.Join(nc.Publish("done."+id, result), msg.Ack())
	}
	slots := make(chan struct{}, workers)
	pulling, err := consumer.Consume(func(msg jetstream.Msg) {
		slots <- struct{}{}
		go func() {
			if err := run(msg); err != nil {
				fail(err)
			}
			<-slots
		}()
	}, jetstream.PullMaxMessages(workers))
	if err != nil {
		return err
	}
	c.add(func() error { pulling.Stop(); return nil })
	return nil
}
