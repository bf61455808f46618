package main

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"sync"
)

var twoAtOnce = load{workers: 2, callers: 2}

var freshProcessRows = []row{{
	name: "A fresh PHP process per job, 2 at once",
	contenders: []contender{
		twoAtOnce.contender(subject, startWproto, "php", "php/isolate.php"),
		twoAtOnce.contender("symfony/process", startLockStep, "php", "php/symfony.php"),
		twoAtOnce.contender("xargs -P2 php", startXargs, "php", "php/once.php"),
	},
	must: target{peer: "symfony/process", minRate: 8},
}}

// startXargs feeds orders to one xargs, which runs the command on each. Receipts come back in any order.
func startXargs(ctx context.Context, c *cleanup, workers int, command []string) (orderFunc, error) {
	pipes, err := spawn(ctx, c, append([]string{"xargs", "-0", "-n1", "-P" + strconv.Itoa(workers)}, command...))
	if err != nil {
		return nil, err
	}
	c.add(pipes.Close)
	var waiting sync.Map // order id to chan Receipt
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for receipts, r := json.NewDecoder(pipes), (Receipt{}); receipts.Decode(&r) == nil; {
			caller, _ := waiting.LoadAndDelete(r.ID)
			reply, ok := caller.(chan Receipt)
			if !ok {
				return
			}
			reply <- r
		}
	}()
	return func(_ context.Context, o Order) (Receipt, error) {
		body, err := json.Marshal(o)
		if err != nil {
			return Receipt{}, err
		}
		reply := make(chan Receipt, 1)
		waiting.Store(o.ID, reply)
		if _, err := pipes.Write(append(body, 0)); err != nil {
			return Receipt{}, err
		}
		select {
		case r := <-reply:
			return r, nil
		case <-ended:
			return Receipt{}, errors.New("xargs ended, or printed something other than an awaited receipt")
		}
	}, nil
}
