package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner"
)

var mapRows = []row{{
	name:       "wproto map, small jobs, 2 PHP workers",
	contenders: []contender{mapCommand(orderJobs), {"Go API", startMapAPI}},
	must:       target{peer: "Go API", minRate: 0.7},
}}

// buildCommand builds the wproto command where "make build" does, and returns its path.
var buildCommand = sync.OnceValues(func() (string, error) {
	if out, err := exec.Command("go", "build", "-C", "..", "-o", "bin/wproto", "./cmd/wproto").CombinedOutput(); err != nil {
		return "", fmt.Errorf("cannot build wproto: %w\n%s", err, out)
	}
	return filepath.Abs("../bin/wproto")
})

// A jobList is jobs for a way in that takes them as data.
type jobList struct {
	Worker  []string
	Method  string
	Params  []any
	Results []any
}

func orderJobs() jobList {
	jobs := jobList{Worker: []string{"php", "php/wproto.php"}, Method: "total"}
	for i, order := range orders {
		order.ID = i
		jobs.Params, jobs.Results = append(jobs.Params, order), append(jobs.Results, total(order))
	}
	return jobs
}

func mapCommand(jobs func() jobList) contender {
	return contender{subject, func(ctx context.Context) (trial, error) { return startMapCommand(ctx, jobs()) }}
}

// startMapCommand feeds wproto map without a pause. Lines and results are encoded ahead, as a file's would be.
func startMapCommand(ctx context.Context, jobs jobList) (trial, error) {
	program, err := buildCommand()
	if err != nil {
		return trial{}, err
	}
	var input bytes.Buffer
	var endings [][]byte
	for i, params := range jobs.Params {
		result, err := json.Marshal(jobs.Results[i])
		if err := errors.Join(err, json.NewEncoder(&input).Encode(params)); err != nil {
			return trial{}, err
		}
		endings = append(endings, fmt.Appendf(nil, `"completed","result":%s}`+"\n", result))
	}
	c := new(cleanup)
	pipes, err := spawn(ctx, c, append([]string{program, "map", jobs.Method, "-j", "2", "--"}, jobs.Worker...))
	if err != nil {
		return trial{}, c.abort(err)
	}
	feeding, stopFeeding := context.WithCancel(ctx)
	go func() {
		defer pipes.Close()
		for err := error(nil); err == nil && feeding.Err() == nil; {
			_, err = pipes.Write(input.Bytes())
		}
	}()
	output, read := bufio.NewReaderSize(pipes, 64<<10+len(endings[0])), 0
	c.add(func() error {
		stopFeeding()
		_, err := io.Copy(io.Discard, output)
		return err
	})
	work := func(_ context.Context, length time.Duration) (int, error) {
		return drive(1, length, func(int) error {
			line, err := output.ReadSlice('\n')
			want := endings[read%len(endings)]
			if read++; err == nil && !bytes.HasSuffix(line, want) {
				return fmt.Errorf("wrong result: got %.200s, want %.200s", line, want)
			}
			return err
		})
	}
	return trial{work: work, stop: c.run}, nil
}

func startMapAPI(ctx context.Context) (trial, error) {
	pool, err := spawner.NewPool(ctx, spawner.Config{Command: []string{"php", "php/wproto.php"}, Workers: 2})
	if err != nil {
		return trial{}, err
	}
	work := func(ctx context.Context, length time.Duration) (jobs int, _ error) {
		params := func(yield func(Order) bool) {
			for i, end := 0, time.Now().Add(length); yield(orders[i%len(orders)]); i++ {
				if i%64 == 0 && time.Now().After(end) {
					return
				}
			}
		}
		for got, err := range wproto.Map[Receipt](ctx, pool, "total", params) {
			if err != nil {
				return jobs, err
			}
			if want := total(orders[jobs%len(orders)]); got != want {
				return jobs, fmt.Errorf("wrong result: got %+v, want %+v", got, want)
			}
			jobs++
		}
		return jobs, nil
	}
	return trial{work: work, stop: pool.Close}, nil
}
