package main

import (
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/wproto/wproto/internal/submit"
	"github.com/wproto/wproto/spawner"
	"github.com/wproto/wproto/spawner/cluster"
	"github.com/wproto/wproto/spawner/metrics"
)

// latePool is a pool that starts after its metrics do: for serve, at the handshake or the first job.
type latePool struct {
	atomic.Pointer[submit.Runner]
	consumed atomic.Pointer[cluster.Queue] // the queue that it takes its jobs from, if any
}

// Stats describes an empty pool until there is one. A pool is unhealthy too while its consumer is.
func (l *latePool) Stats() spawner.Stats {
	var stats spawner.Stats
	if pool := l.Load(); pool != nil {
		stats = pool.Pools()[0].Stats()
	}
	if queue := l.consumed.Load(); queue != nil && stats.Err == nil {
		stats.Err = queue.Health()
	}
	return stats
}

// serveMetrics listens at once, and answers until the process ends.
func serveMetrics(address, name string, pool metrics.Source, log hclog.Logger) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("--metrics: %w", err)
	}
	log.Info("serving metrics", "url", "http://"+listener.Addr().String()+"/metrics")
	server := &http.Server{Handler: metrics.Handler(name, pool), ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second}
	go func() { log.Error("metrics are no longer served", "error", server.Serve(listener)) }()
	return nil
}
