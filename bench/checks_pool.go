package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner"
)

var checks = []check{
	{"Busy: 10 ms jobs, 2 PHP workers", []figure{{"% of the time in handlers", 97, true}}, onPool(2, busyShare)},
	{"Fairness: 1 job in 100 takes 200 ms", []figure{{"longest wait behind it with a worker free, ms", 20, false}}, onPool(2, waitBehind)},
	{"Idle: a host and 2 PHP workers, 1 s", []figure{{"CPU time, µs", 1000, false}, {"wake-ups", 1, false}}, idleCost},
	{"A small job beside a 60 MiB request", []figure{{"longest call beside a JSON string, ms", 10, false}, {"longest call beside bytes, ms", 10, false}}, besideLarge},
	{"Queued jobs", []figure{{"bytes each, beside params", 1024, false}}, onPool(1, queuedBytes)},
}

var spinWorker = []string{"php", "php/spin.php"}

type poolMeasure func(context.Context, *spawner.Pool) ([]float64, error)

func onPool(workers int, measure poolMeasure) func(context.Context) ([]float64, error) {
	return func(ctx context.Context) ([]float64, error) {
		return withPool(ctx, spawner.Config{Command: spinWorker, Workers: workers}, measure)
	}
}

func withPool(ctx context.Context, cfg spawner.Config, measure poolMeasure) ([]float64, error) {
	pool, err := spawner.NewPool(ctx, cfg)
	if err != nil {
		return nil, err
	}
	defer pool.Close()
	return measure(ctx, pool)
}

// A span is when a handler ran by its own account, in Unix seconds.
type span struct {
	PID   int     `json:"pid"`
	Start float64 `json:"start"`
	End   float64 `json:"end"`
}

// spin submits at once jobs that compute for the given milliseconds.
func spin(ctx context.Context, pool *spawner.Pool, ms []float64) ([]span, error) {
	params := make([][1]float64, len(ms))
	for i := range ms {
		params[i][0] = ms[i]
	}
	var spans []span
	for s, err := range wproto.Map[span](ctx, pool, "spin", slices.Values(params)) {
		if err != nil {
			return nil, err
		}
		spans = append(spans, s)
	}
	return spans, nil
}

// busyShare counts from the first submission to the last result.
func busyShare(ctx context.Context, pool *spawner.Pool) ([]float64, error) {
	began := time.Now()
	spans, err := spin(ctx, pool, slices.Repeat([]float64{10}, 200))
	available, busy := 2*time.Since(began).Seconds(), 0.0
	for _, s := range spans {
		busy += s.End - s.Start
	}
	return []float64{100 * busy / available}, err
}

// waitBehind sends bursts of 100 jobs, with the slow one in a different place each time. The others are so short that
// the pool sends them ahead, which is how a job gets stuck behind another.
func waitBehind(ctx context.Context, pool *spawner.Pool) ([]float64, error) {
	longest := 0.0
	for _, slow := range []int{0, 30, 60, 90} {
		ms := slices.Repeat([]float64{0.02}, 100)
		if _, err := spin(ctx, pool, slices.Repeat(ms, 5)); err != nil {
			return nil, err
		}
		ms[slow] = 200
		spans, err := spin(ctx, pool, ms)
		if err != nil {
			return nil, err
		}
		longest = max(longest, needlessWait(spans, spans[slow]))
	}
	return []float64{1000 * longest}, nil
}

// needlessWait returns how long the other of two workers was in no handler while slow ran and a job had yet to start.
func needlessWait(spans []span, slow span) float64 {
	until := slow.Start
	for _, s := range spans {
		until = max(until, min(s.Start, slow.End))
	}
	free := until - slow.Start
	for _, s := range spans {
		if s.PID != slow.PID {
			free -= max(0, min(s.End, until)-max(s.Start, slow.Start))
		}
	}
	return free
}

// idleCost watches a pool that has just worked. Its host is wproto serve, so that the watching is not counted.
func idleCost(ctx context.Context) ([]float64, error) {
	program, err := buildCommand()
	if err != nil {
		return nil, err
	}
	cfg := spawner.Config{Command: append([]string{program, "serve", "-j", "2", "--"}, spinWorker...), Workers: 1}
	return withPool(ctx, cfg, func(ctx context.Context, pool *spawner.Pool) ([]float64, error) {
		spans, err := spin(ctx, pool, slices.Repeat([]float64{1}, 100))
		if err != nil {
			return nil, err
		}
		pids := map[int]bool{pool.Stats().Workers[0].PID: true}
		for _, s := range spans {
			pids[s.PID] = true
		}
		time.Sleep(1500 * time.Millisecond) // a PHP worker wakes once, a second after its last job, to clear its title
		cpuBefore, runsBefore, err := scheduled(pids)
		if err != nil {
			return nil, err
		}
		time.Sleep(time.Second)
		cpu, runs, err := scheduled(pids)
		return []float64{float64((cpu - cpuBefore).Microseconds()), float64(runs - runsBefore)}, err
	})
}

// scheduled returns how long and how often Linux has run the threads of the given processes.
func scheduled(pids map[int]bool) (cpu time.Duration, runs int64, err error) {
	for pid := range pids {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
		if len(threads) == 0 {
			return 0, 0, fmt.Errorf("/proc has no schedstat for process %d", pid)
		}
		for _, path := range threads {
			stat, err := os.ReadFile(path)
			if err != nil {
				return 0, 0, err
			}
			var ran, waited, turns int64
			if _, err := fmt.Sscan(string(stat), &ran, &waited, &turns); err != nil {
				return 0, 0, err
			}
			cpu, runs = cpu+time.Duration(ran), runs+turns
		}
	}
	return cpu, runs, nil
}

// queuedBytes queues jobs behind one that does not end. They share their params, and a context that can be cancelled.
func queuedBytes(ctx context.Context, pool *spawner.Pool) ([]float64, error) {
	const jobs = 9000
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	req, err := wproto.NewRequest("sleep", []int{3600})
	if err != nil {
		return nil, err
	}
	before := liveBytes()
	for range jobs {
		if _, err := pool.Submit(ctx, req); err != nil {
			return nil, err
		}
	}
	return []float64{(liveBytes() - before) / jobs}, nil
}

func liveBytes() float64 {
	runtime.GC()
	runtime.GC() // empties sync.Pools
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc + m.StackInuse)
}
