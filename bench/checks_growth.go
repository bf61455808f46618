package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner"
)

func init() {
	checks = append(checks,
		growth("1 to 10 MiB of JSON", 1<<20, 256, onePool(matrixWorker, func(ctx context.Context, pool *spawner.Pool, size int) error {
			return checkMirror(ctx, mirrorOn(pool), makeTree(size, asciiText))
		})),
		growth("50,000 to 500,000 items", 50_000, 64, onePool(channelWorker.Command, readItems)),
		growth("100,000 to a million queued jobs", 100_000, 1500, onePool(matrixWorker, queueAll)),
		growth("start-up and shutdown of 20 to 200 workers", 20, 128, func(ctx context.Context, workers int) (float64, error) {
			return workerPeak(ctx, spawner.Config{Command: matrixWorker, Workers: workers}, func(*spawner.Pool) error { return nil })
		}))
}

// shrink divides every size.
var shrink = 1

// A sizedRun does a workload of the given size, and returns the peak MiB of a worker.
type sizedRun func(ctx context.Context, size int) (float64, error)

// growth times a run at a size and at ten times that, and records the memory of the larger.
func growth(name string, size int, hostMiB float64, run sizedRun) check {
	figures := []figure{{"time at ten times the size, x", 13, false}, {"host's peak MiB", hostMiB, false}, {"a worker's peak MiB", 128, false}}
	return check{"Matrix growth: " + name, figures, func(ctx context.Context) ([]float64, error) {
		var took [2]float64
		var worker float64
		for i, n := range []int{size / shrink, 10 * size / shrink} {
			err := resetPeak()
			began := time.Now()
			if err == nil {
				worker, err = run(ctx, n)
			}
			if took[i] = time.Since(began).Seconds(); err != nil {
				return nil, err
			}
		}
		host, err := peakMiB(os.Getpid())
		return []float64{took[1] / took[0], host, worker}, err
	}}
}

// onePool runs work on a pool of one worker, whose start is part of the time.
func onePool(command []string, work func(context.Context, *spawner.Pool, int) error) sizedRun {
	return func(ctx context.Context, size int) (float64, error) {
		cfg := spawner.Config{Command: command, Workers: 1, Queue: size}
		return workerPeak(ctx, cfg, func(pool *spawner.Pool) error { return work(ctx, pool, size) })
	}
}

func workerPeak(ctx context.Context, cfg spawner.Config, work func(*spawner.Pool) error) (float64, error) {
	pool, err := spawner.NewPool(ctx, cfg)
	if err != nil {
		return 0, err
	}
	defer pool.Close()
	if err := work(pool); err != nil {
		return 0, err
	}
	return peakMiB(pool.Stats().Workers[0].PID)
}

// queueAll holds the worker with a sleeping job until all the others are in the queue.
func queueAll(ctx context.Context, pool *spawner.Pool, count int) error {
	holder, err := wproto.Submit(ctx, pool, "hold", nil)
	if err != nil {
		return err
	}
	jobs := make([]*wproto.Job, count)
	for i := range jobs {
		if jobs[i], err = wproto.Submit(ctx, pool, "total", orders[i%len(orders)]); err != nil {
			return err
		}
	}
	holder.Cancel()
	for i, job := range jobs {
		if got, err := wproto.Result[Receipt](ctx, job); err != nil || got != total(orders[i%len(orders)]) {
			return errors.Join(fmt.Errorf("wrong result of job %d: %+v", i, got), err)
		}
	}
	return nil
}
