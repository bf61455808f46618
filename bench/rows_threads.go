package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

var threadRows = []row{{
	name:       "500 PHP threads, 2 at once",
	contenders: []contender{threadContender(subject), threadContender("symfony/process")},
	must:       target{peer: "symfony/process", minRate: 5},
}}

// threadBatch is how many tasks one run of the script starts. Its own start, and its pool's, are part of its time.
const threadBatch = 500

func threadContender(name string) contender {
	return contender{name, func(context.Context) (trial, error) {
		program, err := buildCommand()
		if err != nil {
			return trial{}, err
		}
		var want []Receipt
		for _, order := range orders[:threadBatch] {
			want = append(want, total(order))
		}
		input, err := json.Marshal(orders[:threadBatch])
		work := func(ctx context.Context, length time.Duration) (int, error) {
			batches, err := drive(1, length, func(int) error {
				out, err := filter(ctx, []string{string(input)}, "php", "php/threads.php", name, program)
				if err != nil {
					return err
				}
				var got []Receipt
				if json.Unmarshal([]byte(out), &got) != nil || !slices.Equal(got, want) {
					return fmt.Errorf("wrong receipts: %.200q", out)
				}
				return nil
			})
			return batches * threadBatch, err
		}
		return trial{work: work, stop: func() error { return nil }}, err
	}}
}
