package main

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/wproto/wproto/internal/conn"
	"github.com/wproto/wproto/internal/stdio"
	"github.com/wproto/wproto/internal/submit"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
)

// overflowSlots is more jobs than any workers run at once, so that a job can reach a full queue and be rejected.
const overflowSlots = 1 << 20

// pollTime is how long serve polls for the next job. Its client is likely to have slept while the last one ran.
const pollTime = 75 * time.Microsecond

func serveCommand(con *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "serve [flags] [-- CMD...]",
		Short:   "Present a pool as one worker on stdin and stdout",
		Example: `  echo '{"jsonrpc":"2.0","id":1,"method":"add","params":[2,3]}' | wproto serve -j 4 -- php worker.php`,
	}
	flags := addPoolFlags(cmd).sized(cmd).sending(cmd)
	flags.workerless, flags.stored = true, submit.Relayed
	daemon := cmd.Flags().Bool("daemon", false, "go on in a session of its own, on the same stdio, and exit at once")
	service := addServiceFlags(cmd)
	cmd.Flags().BoolVar(&flags.noWait, "reject-when-full", false, "reject a job that finds the queue full, instead of holding it back")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cfg, err := flags.parse(cmd, args, con)
		if err != nil {
			return err
		}
		if flags.queue.on() && !cmd.Flags().Changed("queue-size") {
			cfg.Queue = overflowSlots // a job is stored however many wait already
		}
		if isTerminal(os.Stdin) && flags.queue.on() { // the arguments may hold a password
			con.say("this is a queue, presented as a worker that reads JSON-RPC on stdin; Ctrl-D ends it")
		} else if isTerminal(os.Stdin) {
			con.say("this is a pool, presented as a worker that reads JSON-RPC on stdin; Ctrl-D ends it\n"+
				"To list its methods: wproto describe -- %[1]s\nTo run a job: wproto call METHOD -- %[1]s", shellescape.QuoteCommand(os.Args))
		}
		if *daemon {
			return restartAsDaemon(cmd, cfg.Command)
		}
		if isTerminal(os.Stdout) {
			finish, err := escapeStdout(con)
			if err != nil {
				return failure(err)
			}
			defer finish()
		}
		if err := service.begin(cfg.Logger); err != nil {
			return failure(err)
		}
		if err := runServe(cfg, &flags.jobFlags, service); err != nil {
			return &wire.ExitError{Status: wire.ExitStatus(err), Err: err}
		}
		return nil
	}
	return cmd
}

func runServe(cfg spawner.Config, jobs *jobFlags, s *service) error {
	streams, err := stdio.Seize(pollTime)
	if err != nil {
		return err
	}
	var hangup <-chan struct{}
	if jobs.queue.on() {
		hangup, err = streams.Hangup()
		if err != nil {
			return err
		}
	}
	var (
		starting sync.Mutex // a signal can end Serve while Start is running
		relay    func(*conn.Incoming)
		server   *conn.Conn
	)
	serving := conn.Service{Pool: true, Stores: jobs.queue.on()}
	serving.Handle = func(x *conn.Incoming) { relay(x) }
	serving.Resize = func(workers int) error {
		if jobs.queue.on() {
			return errors.New("a queue cannot be resized: its workers belong to its consumers")
		}
		return s.pool.Load().Pools()[0].Resize(workers)
	}
	serving.Start = func(args protocol.Payload) (wire.Welcome, error) {
		starting.Lock()
		defer starting.Unlock()
		if args.String() != "null" {
			if jobs.queue.on() {
				return wire.Welcome{}, errors.New("a queue takes no start-up arguments: give them to wproto consume")
			}
			if len(cfg.Command) == 0 {
				return wire.Welcome{}, errors.New("start-up arguments are for workers, and there is no worker command")
			}
			cfg.Args = args
		}
		cfg.Limits = server.Limits().Min(cfg.Limits)
		pool, err := s.start(cfg, jobs)
		if err != nil {
			return wire.Welcome{}, err
		}
		context.AfterFunc(s.first, pool.Drain)
		relay = pool.Relay()
		if jobs.queue.on() {
			// To close is only to stop waiting. The jobs stay on the queue.
			context.AfterFunc(s.term, pool.Close)
			go func() { // the client has gone, and every line that it sent has been acted on
				<-hangup
				<-server.HandedOver()
				pool.Close()
			}()
		} else {
			context.AfterFunc(s.term, func() {
				pool.Drain() // first, or each job that is cancelled would let another start
				server.Stop()
			})
		}
		slots := cfg.Queue // with no more slots than the queue has places, Submit never blocks
		if jobs.noWait {
			slots += overflowSlots
		}
		return wire.Welcome{Concurrency: slots, Methods: pool.Methods(), Limits: cfg.Limits}, nil
	}
	server = streams.Connect(cfg.Limits, serving)
	context.AfterFunc(s.first, server.Drain)

	err = server.Serve()
	starting.Lock()
	defer starting.Unlock()
	if pool := s.pool.Load(); pool != nil {
		pool.Shutdown()
	}
	return err
}
