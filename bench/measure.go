package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// A plan says how much to measure.
type plan struct {
	rounds int
	length time.Duration // of one measurement, after a warm-up a quarter as long
}

// A result is what one measurement found. The times are in µs, and zero if the trial samples no calls.
type result struct {
	rate     float64 // jobs per second
	cpu      float64 // for each job, in the host and its workers
	p50, p99 float64 // of a call's latency
}

// measure returns each contender's result in each round. Contenders take turns within a
// round, and a different one goes first each time, so that a drift in the machine's speed hits all alike.
func (p plan) measure(ctx context.Context, r row) (map[string][]result, error) {
	results := map[string][]result{}
	for round := range p.rounds {
		for turn := range r.contenders {
			c := r.contenders[(round+turn)%len(r.contenders)]
			found, err := p.once(ctx, c)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			results[c.name] = append(results[c.name], found)
		}
	}
	return results, nil
}

func (p plan) once(ctx context.Context, c contender) (r result, err error) {
	t, err := c.start(ctx)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, t.stop()) }()

	runtime.GC() // the last contender's garbage is not this one's cost
	jobs, err := t.work(ctx, p.length/4)
	if err != nil {
		return r, err
	}
	if t.calls != nil {
		t.calls.expect(4 * jobs)
	}
	cpu := cpuDuring(func() {
		began := time.Now()
		jobs, err = t.work(ctx, p.length)
		r.rate = float64(jobs) / time.Since(began).Seconds()
	})
	if t.calls != nil {
		r.cpu = microseconds(cpu) / float64(jobs)
		r.p50 = microseconds(t.calls.percentile(50))
		r.p99 = microseconds(t.calls.percentile(99))
	}
	return r, err
}

func microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

// drive has each caller run one job after another, at least one, until the time is up or a job
// fails. It returns how many ran. No two jobs get the same number.
func drive(callers int, length time.Duration, job func(number int) error) (int, error) {
	var over atomic.Bool
	defer time.AfterFunc(length, func() { over.Store(true) }).Stop()

	var total atomic.Int64
	var group errgroup.Group
	for caller := range callers {
		group.Go(func() error {
			for done := 1; ; done++ {
				if err := job(done*callers + caller); err != nil {
					over.Store(true)
					return err
				}
				if over.Load() {
					total.Add(int64(done))
					return nil
				}
			}
		})
	}
	err := group.Wait()
	return int(total.Load()), err
}
