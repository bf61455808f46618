package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"
)

var nodeLoad = load{workers: 2, callers: 256}

var nodeRows = []row{{
	name: "Small jobs, 2 Node workers, 256 callers",
	contenders: []contender{
		nodeLoad.contender(subject, startWproto, "node", "node/wproto.js"),
		{"piscina", startPiscina},
	},
	must: target{peer: "piscina", minRate: 3},
}}

// startPiscina starts a script that holds the callers as well as the threads, so that no job crosses a pipe.
func startPiscina(ctx context.Context) (trial, error) {
	c := new(cleanup)
	pipes, err := spawn(ctx, c, []string{"node", "node/piscina.js", strconv.Itoa(nodeLoad.workers), strconv.Itoa(nodeLoad.callers)})
	if err != nil {
		return trial{}, err
	}
	c.add(pipes.Close)
	var totals []int
	for _, order := range orders {
		totals = append(totals, total(order).Total)
	}
	if err := json.NewEncoder(pipes).Encode(map[string]any{"orders": orders, "totals": totals}); err != nil {
		return trial{}, c.abort(err)
	}
	work := func(_ context.Context, length time.Duration) (jobs int, err error) {
		if _, err = fmt.Fprintln(pipes, length.Milliseconds()); err == nil {
			_, err = fmt.Fscanln(pipes, &jobs)
		}
		return jobs, err
	}
	// The warm-up is not to be spent on starting the threads.
	if _, err := work(ctx, 0); err != nil {
		return trial{}, c.abort(err)
	}
	return trial{work: work, stop: c.run}, nil
}
