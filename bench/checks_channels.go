package main

import (
	"bufio"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner"
)

func init() {
	checks = append(checks,
		check{"Slow consumer: 10 million items against 1 million", []figure{
			{"host's peak memory, % more", 10, false}, {"PHP worker's peak memory, % more", 10, false},
		}, streamGrowth},
		check{"Fibers: 1,000 jobs that sleep 1 s, one PHP process", []figure{{"time for all, ms", 1500, false}}, sleepers},
	)
}

// fewItems is where streamGrowth takes its first reading.
var fewItems = 1_000_000

// streamGrowth reads an endless stream, and compares peak memory after fewItems and after ten times as many. The host
// is wproto call, so that the benchmark's own memory is not counted. The first tenth of fewItems shows how fast items
// can come, and the rest are read at two thirds of that rate.
func streamGrowth(ctx context.Context) ([]float64, error) {
	stdout, host, stop, err := callStream(ctx, "endless")
	if err != nil {
		return nil, err
	}
	defer stop()
	lines, pids := bufio.NewReader(stdout), []int{host, 0}
	if _, err := fmt.Fscanln(lines, &pids[1]); err != nil {
		return nil, err
	}

	var peaks []float64
	var pace time.Duration // for one item
	began, sample := time.Now(), fewItems/10
	for i := 1; i <= 10*fewItems; i++ {
		line, err := lines.ReadSlice('\n')
		if err != nil {
			return nil, err
		}
		if string(line[:len(line)-1]) != strconv.Itoa(i) {
			return nil, fmt.Errorf("wrong result: got %s, want %d", line, i)
		}
		if i == sample {
			began, pace = time.Now(), time.Since(began)/time.Duration(sample)*3/2
		} else if i > sample && i%1000 == 0 {
			time.Sleep(time.Until(began.Add(pace * time.Duration(i-sample))))
		}
		if i == fewItems || i == 10*fewItems {
			for _, pid := range pids {
				peak, err := peakMiB(pid)
				if err != nil {
					return nil, err
				}
				peaks = append(peaks, peak)
			}
		}
	}
	return []float64{100 * (peaks[2]/peaks[0] - 1), 100 * (peaks[3]/peaks[1] - 1)}, nil
}

// sleepers counts from the first submission to the last result.
func sleepers(ctx context.Context) ([]float64, error) {
	const jobs = 1000
	cfg := spawner.Config{Command: []string{"php", "php/sleepers.php"}, Workers: 1}
	return withPool(ctx, cfg, func(ctx context.Context, pool *spawner.Pool) ([]float64, error) {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		pid, began := pool.Stats().Workers[0].PID, time.Now()
		for ran, err := range wproto.Map[span](ctx, pool, "sleep", slices.Values(make([][]int, jobs))) {
			if err != nil {
				return nil, err
			}
			if ran.PID != pid || ran.End-ran.Start < 0.999 {
				return nil, fmt.Errorf("wrong result: %+v is not a second in process %d", ran, pid)
			}
		}
		return []float64{1000 * time.Since(began).Seconds()}, nil
	})
}
