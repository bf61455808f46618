package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats.go"

	"github.com/wproto/wproto/spawner/cluster"
)

// connected is a queue with a connection of its own.
type connected struct {
	*cluster.Queue
	conn *nats.Conn
}

// open fails if no server answers now. A connection that is lost later is made again, without end.
func (q *queueFlags) open(ctx context.Context, log hclog.Logger) (*connected, error) {
	opts := []nats.Option{
		nats.Name(q.cmd.CommandPath()), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(), nats.NoCallbacksAfterClientClose(),
		nats.PingInterval(max(cmp.Or(q.cfg.Lease, 30*time.Second)/6, time.Second)), // to leave a server that hangs before a claim runs out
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
