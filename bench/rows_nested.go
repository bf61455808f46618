package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/wproto/wproto"
)

// nestedRows have each job ask its host for others, which do the work.
var nestedRows = []row{
	nestedRow("one child each", nesting.contender(subject, onJobs(calling("delegate")), matrixWorker...),
		nesting.contender(nestedLockStep, startNestedLockStep)),
	nestedRow("100 children each", fanningOut(subject, startFanOut), fanningOut(nestedLockStep, startLockStepFanOut)),
}

const (
	nestedLockStep = "nested lock-step"
	children       = 100
)

var nesting = load{workers: 2, callers: 16}

func nestedRow(name string, ours, peer contender) row {
	return versus("nested jobs, "+name, 1, ours, peer, busy.plainLockStep())
}

// A fanOutFunc runs a parent that has a child total each order.
type fanOutFunc = func(context.Context, [][]Order) ([]Receipt, error)

// fanningOut counts the children, and not their parents.
func fanningOut(name string, start func(context.Context, *cleanup) (fanOutFunc, error)) contender {
	return contender{name, func(ctx context.Context) (trial, error) {
		c := new(cleanup)
		call, err := start(ctx, c)
		if err != nil {
			return trial{}, c.abort(err)
		}
		work := func(ctx context.Context, length time.Duration) (int, error) {
			parents, err := drive(nesting.callers, length, func(number int) error {
				some := orders[number%(len(orders)-children):][:children]
				got, err := call(ctx, [][]Order{some})
				if err == nil && !slices.EqualFunc(got, some, func(r Receipt, o Order) bool { return r == total(o) }) {
					return fmt.Errorf("wrong result: %v", got)
				}
				return err
			})
			return parents * children, err
		}
		return trial{work: work, stop: c.run}, nil
	}}
}

func startFanOut(ctx context.Context, c *cleanup) (fanOutFunc, error) {
	pool, err := openPool(ctx, c, nesting.workers, matrixWorker)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, params [][]Order) ([]Receipt, error) {
		return wproto.Call[[]Receipt](ctx, pool, "fan_out", params)
	}, nil
}

func startNestedLockStep(ctx context.Context, c *cleanup, _ int, _ []string) (orderFunc, error) {
	return nestedLockStepOf[Order, Receipt](ctx, c, 1)
}

func startLockStepFanOut(ctx context.Context, c *cleanup) (fanOutFunc, error) {
	return nestedLockStepOf[[][]Order, []Receipt](ctx, c, children)
}

// nestedLockStepOf gives parents and children a pool each, since one pool would deadlock. A parent asks for its children
// one after another, and the host relays between the two without decoding.
func nestedLockStepOf[P, R any](ctx context.Context, c *cleanup, children int) (func(context.Context, P) (R, error), error) {
	idle := make(chan exchange, nesting.workers)
	for range nesting.workers {
		parent, err := spawnFrames(ctx, c, []string{"php", "php/lockstep_nested.php"})
		if err != nil {
			return nil, err
		}
		child, err := spawnFrames(ctx, c, []string{"php", "php/lockstep.php"})
		if err != nil {
			return nil, err
		}
		idle <- func(body []byte) (_ []byte, err error) {
			for i := 0; i <= 2*children && err == nil; i++ {
				body, err = [2]exchange{parent, child}[i%2](body)
			}
			return body, err
		}
	}
	return inTurn[P, R](idle), nil
}
