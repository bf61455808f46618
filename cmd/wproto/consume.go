package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/wproto/wproto/spawner"
)

// senderFlags are the pool flags that belong to whoever submits a queue's jobs.
var senderFlags = []string{"retries", "backoff", "retry-on", "queue-size", "queue-timeout"}

func consumeCommand(con *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "consume --nats URL --queue NAME [flags] -- CMD...",
		Short: "Run the jobs of a queue on a NATS server",
		Example: `  wproto consume --nats nats://127.0.0.1:4222 --queue sums -j 8 -- php worker.php
  wproto call add '[2,3]' --nats nats://127.0.0.1:4222 --queue sums`,
	}
	flags, queue, service := addPoolFlags(cmd).sized(cmd), addQueueFlags(cmd).consuming(), addServiceFlags(cmd)
	for _, name := range senderFlags {
		cmd.Flags().Lookup(name).Hidden = true
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !queue.on() {
			return errors.New("--queue is missing")
		}
		cfg, err := flags.parse(cmd, args, con)
		if err := cmp.Or(err, queue.check(), refuseFlags(cmd, "is for the command that submits the jobs", senderFlags...)); err != nil {
			return err
		}
		err = cmp.Or(hideQueueLogin(), service.begin(cfg.Logger))
		if err != nil {
			return failure(err)
		}
		err = consume(cfg, &flags.jobFlags, queue, service)
		if err != nil && !errors.Is(err, context.Canceled) {
			return failure(err)
		}
		return nil
	}
	return cmd
}

func consume(cfg spawner.Config, jobs *jobFlags, from *queueFlags, s *service) error {
	queue, err := from.open(s.first, cfg.Logger)
	if err != nil {
		return err
	}
	defer queue.close()
	s.pool.consumed.Store(queue.Queue)
	pool, err := s.start(cfg, jobs)
	if err != nil {
		return err
	}
	defer pool.Shutdown()
	cfg.Logger.Info("consuming", "queue", from.cfg.Queue, "server", queue.conn.ConnectedAddr(), "workers", cfg.Workers)
	context.AfterFunc(s.first, func() { cfg.Logger.Info("finishing the running jobs; a second signal stops them") })
	return queue.Consume(s.first, pool.Pools()[0])
}
