package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner"
)

const largeSize = 60 << 20

// besideLarge returns the longest small call, in ms, beside a large JSON string and then beside as many bytes.
func besideLarge(ctx context.Context) ([]float64, error) {
	return withPool(ctx, spawner.Config{Command: matrixWorker, Workers: 2}, func(ctx context.Context, pool *spawner.Pool) ([]float64, error) {
		text := strings.Repeat("x", largeSize)
		besideText, err := longestBeside(ctx, pool, "text_length", text)
		if err != nil {
			return nil, err
		}
		besideBytes, err := longestBeside(ctx, pool, "blob_length", []byte(text))
		return []float64{1000 * besideText.Seconds(), 1000 * besideBytes.Seconds()}, err
	})
}

// longestBeside makes small calls for as long as another caller sends large ones. It rests between
// them, so that it waits for the pool and not for a CPU.
func longestBeside(ctx context.Context, pool *spawner.Pool, method string, large any) (time.Duration, error) {
	small := func(ctx context.Context, o Order) (Receipt, error) {
		return wproto.Call[Receipt](ctx, pool, "total", o)
	}
	_, err := drive(2, 20*time.Millisecond, func(number int) error { return checkOrder(ctx, small, number) }) // warms up
	if err != nil {
		return 0, err
	}
	sent := make(chan error, 1)
	go func() { sent <- sendLarge(ctx, pool, method, large) }()
	var longest time.Duration
	for number := 0; ; number++ {
		began := time.Now()
		err := checkOrder(ctx, small, number)
		if err != nil {
			return 0, errors.Join(err, <-sent)
		}
		longest = max(longest, time.Since(began))
		select {
		case err := <-sent:
			return longest, err
		case <-time.After(time.Millisecond):
		}
	}
}

// sendLarge sends twice, to cover both a first large request and one that follows another.
func sendLarge(ctx context.Context, pool *spawner.Pool, method string, large any) error {
	for range 2 {
		length, err := wproto.Call[int](ctx, pool, method, []any{large})
		if err != nil {
			return err
		}
		if length != largeSize {
			return fmt.Errorf("wrong result: a length of %d, want %d", length, largeSize)
		}
	}
	return nil
}
