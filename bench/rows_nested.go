package main

import "context"

// nestedRow has each job ask its host for a second one, which totals the order.
var nestedRow = row{
	name: "Matrix: nested jobs",
	contenders: []contender{
		nesting.contender(subject, onJobs(calling("delegate")), matrixWorker...),
		nesting.contender("nested lock-step", startNestedLockStep, "php", "php/lockstep_nested.php"),
		busy.plainLockStep(),
	},
	must: target{peer: "nested lock-step", minRate: 1},
}

var nesting = load{workers: 2, callers: 16}

// startNestedLockStep gives parents and children a pool each, since one pool would deadlock. The host relays between
// them without decoding.
func startNestedLockStep(ctx context.Context, c *cleanup, workers int, command []string) (orderFunc, error) {
	idle := make(chan exchange, workers)
	for range workers {
		parent, err := spawnFrames(ctx, c, command)
		if err != nil {
			return nil, err
		}
		child, err := spawnFrames(ctx, c, []string{"php", "php/lockstep.php"})
		if err != nil {
			return nil, err
		}
		idle <- func(body []byte) (_ []byte, err error) {
			for _, send := range []exchange{parent, child, parent} {
				if body, err = send(body); err != nil {
					break
				}
			}
			return body, err
		}
	}
	return inTurn[Order, Receipt](idle), nil
}
