package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/wproto/wproto/internal/submit"
	"github.com/wproto/wproto/spawner"
)

// service is what serve and consume share: a pool that has metrics, and reloads at SIGHUP.
type service struct {
	name, metrics string
	*signals
	hangups chan os.Signal
	pool    latePool
}

func addServiceFlags(cmd *cobra.Command) *service {
	s := &service{name: cmd.Name(), hangups: make(chan os.Signal, 1)}
	cmd.Flags().StringVar(&s.metrics, "metrics", "", "serve /metrics and /healthz over HTTP at `ADDRESS`, such as 127.0.0.1:9100")
	return s
}

// begin watches signals and serves metrics. From here on SIGHUP does not end the process.
func (s *service) begin(log hclog.Logger) error {
	signal.Notify(s.hangups, syscall.SIGHUP)
	s.signals = watchSignals()
	if s.metrics == "" {
		return nil
	}
	return serveMetrics(s.metrics, s.name, &s.pool, log)
}

func (s *service) start(cfg spawner.Config, jobs *jobFlags) (*submit.Runner, error) {
	select {
	case <-s.hangups: // the pool is about to load the newest code anyway
	default:
	}
	pool, err := jobs.start(cfg, s.signals)
	if err != nil {
		return nil, err
	}
	s.pool.Store(pool)
	if !pool.Stores() {
		go reloadAtEach(s.first, s.hangups, pool.Pools(), jobs.named, cfg)
	}
	return pool, nil
}

// reloadAtEach reloads the pools at each signal. Signals that come during a reload add up to one more.
func reloadAtEach(ctx context.Context, hangups <-chan os.Signal, pools []*spawner.Pool, named namedPools, cfg spawner.Config) {
	for range hangups {
		for i, each := range pools {
			name := submit.MainPool
			if i > 0 {
				name = named[i-1].Name
			} else if len(cfg.Command) == 0 {
				continue
			}
			err := each.Reload(ctx, spawner.Config{})
			if err == nil {
				cfg.Logger.Info("reloaded", "pool", name, "generation", each.Stats().Generation)
			} else if ctx.Err() == nil {
				cfg.Logger.Error("the reload failed", "pool", name, "error", err)
			}
		}
	}
}
