package main

import (
	"context"
	"time"
)

var smallJobRows = []row{
	{
		name:       "Small jobs, 2 PHP workers, 256 callers",
		contenders: load{workers: 2, callers: 256}.onPHP(),
		must:       target{peer: "lock-step", minRate: 2.5},
	},
	{
		name:       "Small jobs, 2 Go workers, 256 callers",
		contenders: load{workers: 2, callers: 256}.onGo(),
		must:       target{peer: "go-plugin", minRate: 2.5},
	},
	{
		name:       "One caller, PHP worker",
		contenders: load{workers: 1, callers: 1}.onPHP(),
		must:       target{peer: "lock-step", maxTime: 1.1},
	},
}

// A load is a number of callers that send orders to a number of workers.
type load struct {
	workers, callers int
	interval         time.Duration // from one job's start to the next, for a lone caller; 0 is flat out
}

func (l load) onPHP() []contender {
	return []contender{
		l.contender(subject, startWproto, "php", "php/wproto.php"),
		l.contender("lock-step", startLockStep, "php", "php/lockstep.php"),
		l.contender("sourcegraph/jsonrpc2", startJSONRPC2, "php", "php/jsonrpc2.php"),
		l.contender("PHP-FPM", startFPM, "php/fpm.php"),
	}
}

func (l load) onGo() []contender {
	return []contender{
		l.contender(subject, startWproto, goWorker("wproto")...),
		l.contender("go-plugin", startPlugin, goWorker("go-plugin")...),
		l.contender("sourcegraph/jsonrpc2", startJSONRPC2, goWorker("jsonrpc2")...),
	}
}

// An orderFunc has a worker total an order. Many callers use it at once.
type orderFunc func(context.Context, Order) (Receipt, error)

// A starter starts workers, and registers with its cleanup whatever must be stopped, even if it then fails.
type starter func(ctx context.Context, c *cleanup, workers int, command []string) (orderFunc, error)

func (l load) contender(name string, start starter, command ...string) contender {
	return contender{name, func(ctx context.Context) (trial, error) {
		c := new(cleanup)
		call, err := start(ctx, c, l.workers, command)
		if err != nil {
			return trial{}, c.abort(err)
		}
		calls := new(sampler)
		work := func(ctx context.Context, length time.Duration) (int, error) {
			began := time.Now()
			return drive(l.callers, length, func(number int) error {
				if l.interval > 0 {
					time.Sleep(time.Until(began.Add(time.Duration(number) * l.interval)))
				}
				return calls.observe(func() error { return checkOrder(ctx, call, number) })
			})
		}
		return trial{work: work, stop: c.run, calls: calls}, nil
	}}
}
