package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
)

var phpPoolRows = []row{{
	name:       "PHP Pool::map, small jobs, 2 PHP workers",
	contenders: []contender{phpHost("map", orderJobs), {"Go API", startMapAPI}},
	must:       target{peer: "Go API", minRate: 0.5},
}}

func phpHost(way string, jobs func() jobList) contender {
	return contender{subject, func(ctx context.Context) (trial, error) { return startPHPHost(ctx, way, jobs()) }}
}

// startPHPHost has a PHP script run the jobs with a Pool's map, call or stream, and check their results.
func startPHPHost(ctx context.Context, way string, jobs jobList) (trial, error) {
	program, err := buildCommand()
	if err != nil {
		return trial{}, err
	}
	c := new(cleanup)
	pipes, err := spawn(ctx, c, []string{"php", "php/pool.php", program, way})
	if err == nil {
		c.add(pipes.Close)
		err = json.NewEncoder(pipes).Encode(jobs)
	}
	if err != nil {
		return trial{}, c.abort(err)
	}
	output := bufio.NewReader(pipes)
	work := func(_ context.Context, length time.Duration) (int, error) {
		if _, err := fmt.Fprintln(pipes, length.Seconds()); err != nil {
			return 0, err
		}
		line, err := output.ReadString('\n')
		if err != nil {
			return 0, err
		}
		return strconv.Atoi(strings.TrimSpace(line))
	}
	return trial{work: work, stop: c.run}, nil
}
