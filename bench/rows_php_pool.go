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
	contenders: []contender{{subject, startPHPMap}, {"Go API", startMapAPI}},
	must:       target{peer: "Go API", minRate: 0.5},
}}

// startPHPMap has a PHP script make the jobs and check their results.
func startPHPMap(ctx context.Context) (trial, error) {
	program, err := buildCommand()
	if err != nil {
		return trial{}, err
	}
	var receipts []Receipt
	for _, order := range orders {
		receipts = append(receipts, total(order))
	}
	c := new(cleanup)
	pipes, err := spawn(ctx, c, []string{"php", "php/pool_map.php", program})
	if err == nil {
		c.add(pipes.Close)
		err = json.NewEncoder(pipes).Encode([]any{orders, receipts})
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
	return trial{work, c.run}, nil
}
