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

// measure returns each contender's jobs per second in each round. Contenders take turns within a
// round, and a different one goes first each time, so that a drift in the machine's speed hits all alike.
func (p plan) measure(ctx context.Context, r row) (map[string][]float64, error) {
	rates := map[string][]float64{}
	for round := range p.rounds {
		for turn := range r.contenders {
			c := r.contenders[(round+turn)%len(r.contenders)]
			rate, err := p.rate(ctx, c)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			rates[c.name] = append(rates[c.name], rate)
		}
	}
	return rates, nil
}

func (p plan) rate(ctx context.Context, c contender) (rate float64, err error) {
	t, err := c.start(ctx)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, t.stop()) }()

	runtime.GC() // the last contender's garbage is not this one's cost
	if _, err := t.work(ctx, p.length/4); err != nil {
		return 0, err
	}
	began := time.Now()
	jobs, err := t.work(ctx, p.length)
	return float64(jobs) / time.Since(began).Seconds(), err
}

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
