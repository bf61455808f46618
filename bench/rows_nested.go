package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner"
)

// nestedRows have each job ask its host for others, which do the work.
var nestedRows = []row{
	{
		name: "Matrix: nested jobs, one child each",
		contenders: []contender{
			nesting.contender(subject, onJobs(calling("delegate")), matrixWorker...),
			nesting.contender(nestedLockStep, startNestedLockStep, nestedWorker...),
			busy.plainLockStep(),
		},
		must: target{peer: nestedLockStep, minRate: 1},
	},
	versus("nested jobs, 100 children each", 1, contender{subject, startFanOut}, busy.plainLockStep()),
}

const nestedLockStep = "nested lock-step"

var nestedWorker = []string{"php", "php/lockstep_nested.php"}

// startFanOut counts the children, and not their parents.
func startFanOut(ctx context.Context) (trial, error) {
	const children = 100
	pool, err := spawner.NewPool(ctx, spawner.Config{Command: matrixWorker, Workers: nesting.workers})
	if err != nil {
		return trial{}, err
	}
	work := func(ctx context.Context, length time.Duration) (int, error) {
		parents, err := drive(nesting.callers, length, func(number int) error {
			some := orders[number%(len(orders)-children):][:children]
			got, err := wproto.Call[[]Receipt](ctx, pool, "fan_out", [][]Order{some})
			if err == nil && !slices.EqualFunc(got, some, func(r Receipt, o Order) bool { return r == total(o) }) {
				return fmt.Errorf("wrong result: %v", got)
			}
			return err
		})
		return parents * children, err
	}
	return trial{work, pool.Close}, nil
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
