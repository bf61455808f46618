package main

import (
	"context"
	"sync"

	"github.com/spf13/cobra"

	"github.com/wproto/wproto/internal/peer"
	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
)

func serveCommand(con *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "serve [flags] -- CMD...",
		Short:   "Present a pool as one worker on stdin and stdout",
		Example: `  echo '{"jsonrpc":"2.0","id":1,"method":"add","params":[2,3]}' | wproto serve -j 4 -- php worker.php`,
	}
	flags := addPoolFlags(cmd).sized(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		_, command, err := splitArgs(cmd, args, 0)
		if err != nil {
			return err
		}
		cfg, err := flags.config(command, con)
		if err != nil {
			return err
		}
		if err := runServe(cfg); err != nil {
			return &peer.ExitError{Status: peer.ExitStatus(err), Err: err}
		}
		return nil
	}
	return cmd
}

func runServe(cfg spawner.Config) error {
	sig := watchSignals()
	server, err := peer.NewServer()
	if err != nil {
		return err
	}
	var (
		starting sync.Mutex // a signal can end Serve while Start is running
		pool     *spawner.Pool
		relay    func(*peer.Exchange)
	)
	server.Handle = func(x *peer.Exchange) { relay(x) }
	server.Start = func(args protocol.Payload) (_ protocol.Welcome, err error) {
		starting.Lock()
		defer starting.Unlock()
		if args.String() != "null" {
			cfg.Args = args
		}
		if pool, err = spawner.NewPool(sig.first, cfg); err != nil {
			return protocol.Welcome{}, err
		}
		context.AfterFunc(sig.second, func() { _ = pool.Close() })
		relay = peer.Relay(pool)
		// With no more slots than the queue has places, Submit never blocks.
		return protocol.Welcome{Concurrency: cfg.Queue, Methods: pool.Methods(), Limits: cfg.Limits}, nil
	}
	context.AfterFunc(sig.first, server.Drain)
	context.AfterFunc(sig.term, server.Stop)

	err = server.Serve()
	starting.Lock()
	defer starting.Unlock()
	if pool != nil {
		_ = pool.Shutdown(context.Background()) // fails only when its context ends
	}
	return err
}
