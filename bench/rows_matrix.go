package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner"
)

// matrixRows time the features that the headline rows leave out. Their names start with "Matrix".
var matrixRows = slices.Concat(treeRows(), languageRows, []row{
	feature("time limits", busy, calling("total", wproto.WithTimeout(time.Minute)), matrixWorker...),
	feature("context deadlines", busy, withDeadline, matrixWorker...),
	feature("context deadlines, one caller", load{workers: 1, callers: 1}, withDeadline, matrixWorker...),
	feature("no private pipes", busy, calling("total"), "sh", "-c", "exec php php/matrix.php 4<&- 5>&-"),
	feature("1 worker", load{workers: 1, callers: 256}, calling("total"), matrixWorker...),
	feature("20 workers", load{workers: 20, callers: 256}, calling("total"), matrixWorker...),
	feature("200 workers", load{workers: 200, callers: 256}, calling("total"), matrixWorker...),
	versus("failing jobs", 1, busy.contender(subject, onJobs(failing), matrixWorker...),
		busy.contender(lockStep, startFailingLockStep, "php", "php/lockstep_matrix.php", "fail")),
	versus("mixed job lengths", 1, busy.contender(subject, onJobs(calling("uneven")), matrixWorker...),
		busy.contender(lockStep, startLockStep, "php", "php/lockstep_matrix.php", "uneven")),
	// Lock-step cannot tell whose output is whose, so its plain job is the baseline.
	versus("captured output", 0.5, busy.contender(subject, onJobs(capturing), matrixWorker...), busy.plainLockStep()),
	versus("start-up, one job and shutdown", 0.8, lifetime(subject, startWproto, "php/wproto.php"),
		lifetime(lockStep, startLockStep, "php/lockstep.php")),
})

const lockStep = "lock-step"

var (
	busy         = load{workers: 2, callers: 256}
	matrixWorker = []string{"php", "php/matrix.php"}
)

// versus has its target against the first peer.
func versus(name string, must float64, ours contender, peers ...contender) row {
	return row{"Matrix: " + name, append([]contender{ours}, peers...), target{peer: peers[0].name, minRate: must}}
}

// feature is the small job with a feature in use, beside lock-step without it.
func feature(name string, l load, job orderJob, command ...string) row {
	return versus(name, 1, l.contender(subject, onJobs(job), command...), l.plainLockStep())
}

func (l load) plainLockStep() contender {
	return l.contender(lockStep, startLockStep, "php", "php/lockstep.php")
}

// An orderJob is one way to have a pool total an order.
type orderJob func(context.Context, *spawner.Pool, Order) (Receipt, error)

func onJobs(job orderJob) starter {
	return func(ctx context.Context, c *cleanup, workers int, command []string) (orderFunc, error) {
		pool, err := openPool(ctx, c, workers, command)
		if err != nil {
			return nil, err
		}
		return func(ctx context.Context, o Order) (Receipt, error) { return job(ctx, pool, o) }, nil
	}
}

func calling(method string, opts ...wproto.Option) orderJob {
	return func(ctx context.Context, pool *spawner.Pool, o Order) (Receipt, error) {
		return wproto.Call[Receipt](ctx, pool, method, o, opts...)
	}
}

// withDeadline gives each job a context of its own, as a server does for each request.
func withDeadline(_ context.Context, pool *spawner.Pool, o Order) (Receipt, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return wproto.Call[Receipt](ctx, pool, "total", o)
}

func capturing(ctx context.Context, pool *spawner.Pool, o Order) (Receipt, error) {
	job, err := wproto.Submit(ctx, pool, "print", o, wproto.CaptureOutput())
	if err != nil {
		return Receipt{}, err
	}
	r, err := wproto.Result[Receipt](ctx, job)
	if stdout, _ := job.Output(); err == nil && string(stdout) != o.Address {
		return r, fmt.Errorf("wrong output: got %q, want %q", stdout, o.Address)
	}
	return r, err
}

func failing(ctx context.Context, pool *spawner.Pool, o Order) (Receipt, error) {
	_, err := wproto.Call[Receipt](ctx, pool, "fail", o)
	var failure *wproto.Error
	if !errors.As(err, &failure) {
		return Receipt{}, errors.Join(errors.New("the job did not fail"), err)
	}
	return failedRightly(o, failure.Message)
}

func startFailingLockStep(ctx context.Context, c *cleanup, workers int, command []string) (orderFunc, error) {
	call, err := lockStepOf[Order, struct{ Message, Type, Trace string }](ctx, c, workers, command)
	return func(ctx context.Context, o Order) (Receipt, error) {
		failure, err := call(ctx, o)
		if err != nil {
			return Receipt{}, err
		}
		return failedRightly(o, failure.Message)
	}, err
}

// failedRightly returns the receipt that the caller checks for, if the failure is this order's.
func failedRightly(o Order, message string) (Receipt, error) {
	if message != fmt.Sprint("no order ", o.ID) {
		return Receipt{}, fmt.Errorf("wrong failure of order %d: %q", o.ID, message)
	}
	return total(o), nil
}

// lifetime counts as one job the whole life of two PHP workers that serve one order.
func lifetime(name string, start starter, script string) contender {
	work := func(ctx context.Context, length time.Duration) (int, error) {
		return drive(1, length, func(number int) error {
			c := new(cleanup)
			call, err := start(ctx, c, 2, []string{"php", script})
			if err != nil {
				return c.abort(err)
			}
			return errors.Join(checkOrder(ctx, call, number), c.run())
		})
	}
	return contender{name, func(context.Context) (trial, error) { return trial{work: work, stop: func() error { return nil }}, nil }}
}
