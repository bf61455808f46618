package main

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/wproto/wproto/internal/peer"
	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
)

// overflowSlots is more jobs than a pool's workers run at once, so that a job can reach a full queue and be rejected.
const overflowSlots = 1 << 20

func serveCommand(con *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "serve [flags] [-- CMD...]",
		Short:   "Present a pool as one worker on stdin and stdout",
		Example: `  echo '{"jsonrpc":"2.0","id":1,"method":"add","params":[2,3]}' | wproto serve -j 4 -- php worker.php`,
	}
	flags := addPoolFlags(cmd).sized(cmd)
	flags.workerless = true
	daemon := cmd.Flags().Bool("daemon", false, "go on in a session of its own, on the same stdio, and exit at once")
	address := cmd.Flags().String("metrics", "", "serve /metrics and /healthz over HTTP at `ADDRESS`, such as 127.0.0.1:9100")
	cmd.Flags().BoolVar(&flags.noWait, "reject-when-full", false, "reject a job that finds the queue full, instead of holding it back")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		_, command, err := splitArgs(cmd, args, 0)
		if err != nil {
			return err
		}
		cfg, err := flags.config(command, con)
		if err != nil {
			return err
		}
		if isTerminal(os.Stdin) {
			con.say("this is a pool, presented as a worker that reads JSON-RPC on stdin; Ctrl-D ends it\n"+
				"To list its methods: wproto describe -- %[1]s\nTo run a job: wproto call METHOD -- %[1]s", shellescape.QuoteCommand(os.Args))
		}
		if *daemon {
			return restartAsDaemon(cmd, command)
		}
		if isTerminal(os.Stdout) {
			finish, err := escapeStdout(con)
			if err != nil {
				return failure(err)
			}
			defer finish()
		}
		// From here on SIGHUP does not end the process.
		hangups := make(chan os.Signal, 1)
		signal.Notify(hangups, syscall.SIGHUP)
		sig, late := watchSignals(), new(latePool)
		if *address != "" {
			if err := serveMetrics(*address, late, cfg.Logger); err != nil {
				return failure(err)
			}
		}
		if err := runServe(cfg, &flags.jobFlags, late, sig, hangups); err != nil {
			return &peer.ExitError{Status: peer.ExitStatus(err), Err: err}
		}
		return nil
	}
	return cmd
}

func runServe(cfg spawner.Config, jobs *jobFlags, late *latePool, sig *signals, hangups <-chan os.Signal) error {
	server, err := peer.NewServer()
	if err != nil {
		return err
	}
	var (
		starting sync.Mutex // a signal can end Serve while Start is running
		relay    func(*peer.Exchange)
	)
	server.Pool = true
	server.Handle = func(x *peer.Exchange) { relay(x) }
	server.Resize = func(workers int) error { return late.Load().Resize(workers) }
	server.Start = func(args protocol.Payload) (protocol.Welcome, error) {
		starting.Lock()
		defer starting.Unlock()
		if args.String() != "null" {
			cfg.Args = args
		}
		select {
		case <-hangups: // the pool is about to load the newest code anyway
		default:
		}
		cfg.Limits = server.Limits().Min(cfg.Limits)
		pool, err := jobs.start(cfg, sig)
		if err != nil {
			return protocol.Welcome{}, err
		}
		late.Store(pool)
		go reloadAtEach(sig.first, hangups, pool, cfg)
		relay = peer.Relay(pool)
		slots := cfg.Queue // with no more slots than the queue has places, Submit never blocks
		if jobs.noWait {
			slots += overflowSlots
		}
		return protocol.Welcome{Concurrency: slots, Methods: pool.Methods(), Limits: cfg.Limits}, nil
	}
	context.AfterFunc(sig.first, server.Drain)
	context.AfterFunc(sig.term, server.Stop)

	err = server.Serve()
	starting.Lock()
	defer starting.Unlock()
	if pool := late.Load(); pool != nil {
		for _, each := range pool.all {
			_ = each.Shutdown(context.Background()) // fails only when its context ends
		}
	}
	return err
}

// reloadAtEach reloads the pool at each signal. Signals that come during a reload add up to one more.
func reloadAtEach(ctx context.Context, hangups <-chan os.Signal, pool *runner, cfg spawner.Config) {
	for range hangups {
		if err := pool.Reload(ctx, cfg); err == nil {
			cfg.Logger.Info("reloaded", "generation", pool.Stats().Generation)
		} else if ctx.Err() == nil {
			cfg.Logger.Error("the reload failed", "error", err)
		}
		for i, named := range pool.flags.named {
			change := cfg
			change.Command, change.Args = named.command, nil
			if err := pool.all[i+1].Reload(ctx, change); err != nil && ctx.Err() == nil {
				cfg.Logger.Error("the reload failed", "pool", named.name, "error", err)
			}
		}
	}
}
