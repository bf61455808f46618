package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"runtime"
	"strings"

	worker "github.com/wproto/wproto/sdk/go"
)

// untidy has no fork, which Go lacks, and no leave: nothing can catch a panic on a goroutine of the handler's own.
func untidy(w *worker.Worker) {
	worker.Handle(w, "inherited", func(context.Context, none) ([]int, error) {
		inherited := []int{}
		for fd := 3; fd <= 6; fd++ {
			link := fmt.Sprint("/proc/self/fd/", fd)
			ours, _ := os.Readlink(link)
			theirs, _ := exec.Command("sh", "-c", `readlink "$1"`, "sh", link).Output()
			if ours != "" && ours == strings.TrimSpace(string(theirs)) {
				inherited = append(inherited, fd)
			}
		}
		return inherited, nil
	})
	worker.Handle(w, "quit", func(context.Context, none) (any, error) {
		go func() { select {} }()
		runtime.Goexit()
		return nil, nil
	})
	worker.Handle(w, "chdir", func(_ context.Context, p struct{ Path string }) (any, error) { return nil, os.Chdir(p.Path) })
	worker.Handle(w, "cwd", func(context.Context, none) (string, error) { return os.Getwd() })
	worker.Handle(w, "close_streams", func(context.Context, none) (any, error) {
		return nil, errors.Join(os.Stdout.Close(), os.Stderr.Close())
	})
	worker.HandleStream(w, "reuse", func(_ context.Context, p struct{ Count int }, send func([]byte) error) (err error) {
		buffer := make([]byte, 3)
		for i := 0; i < p.Count && err == nil; i++ {
			copy(buffer, []byte{byte(i), byte(i), byte(i)})
			err = send(buffer)
		}
		return err
	})
	worker.HandleStream(w, "nest_item", func(_ context.Context, p nesting, send func(any) error) error { return send(p.value()) })
	worker.Handle(w, "nest_log", func(ctx context.Context, p nesting) (any, error) {
		worker.Logger(ctx).Error("nested", "value", p.value())
		return nil, nil
	})
	worker.Handle(w, "nest_error", func(_ context.Context, p nesting) (any, error) {
		return nil, &worker.Error{Err: errors.New("nested"), Details: p.value()}
	})
}

type nesting struct{ Depth int }

// value returns arrays nested that deep, or NaN for 0.
func (n nesting) value() any {
	if n.Depth == 0 {
		return math.NaN()
	}
	value := []any{}
	for range n.Depth - 1 {
		value = []any{value}
	}
	return value
}
