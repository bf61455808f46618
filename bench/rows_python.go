package main

import (
	"context"
	"encoding/json"
	"time"
)

const imap = "multiprocessing.Pool.imap"

var pythonRows = []row{{
	name: "Small jobs, 2 Python workers, 256 callers",
	contenders: []contender{
		load{workers: 2, callers: 256}.contender(subject, startWproto, "python3", "python/worker.py"),
		pythonPool(imap),
		pythonPool("ProcessPoolExecutor"),
	},
	must: target{peer: imap, minRate: 3},
}}

// pythonPool is a pool of Python's own, in a script that feeds it and checks its results.
func pythonPool(name string) contender {
	return contender{name, func(ctx context.Context) (trial, error) {
		c := new(cleanup)
		script, err := spawn(ctx, c, []string{"python3", "python/pools.py", name})
		if err != nil {
			return trial{}, c.abort(err)
		}
		c.add(script.Close)
		var receipts []Receipt
		for _, order := range orders {
			receipts = append(receipts, total(order))
		}
		in, out := json.NewEncoder(script), json.NewDecoder(script)
		if err := in.Encode(map[string]any{"orders": orders, "receipts": receipts}); err != nil {
			return trial{}, c.abort(err)
		}
		work := func(_ context.Context, length time.Duration) (jobs int, err error) {
			if err = in.Encode(length.Seconds()); err == nil {
				err = out.Decode(&jobs)
			}
			return jobs, err
		}
		return trial{work: work, stop: c.run}, nil
	}}
}
