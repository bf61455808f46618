package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner"
)

var commandRows = []row{{
	name:       "Plain commands, 2 at once",
	contenders: []contender{{subject, startMapExec}, {"Go API", startCommandAPI}, {"xargs -P2", startXargsEcho}},
	must:       target{peer: "xargs -P2", minRate: 0.8},
}}

// echoBatch is how many commands one run of a contender is given. Its own start is part of its time.
const echoBatch = 500

// echoTrial measures a function that runs echo on each of some lines, and returns what was printed in any order.
func echoTrial(echo func(ctx context.Context, lines []string) (string, error)) trial {
	var words, lines []string
	for i := range echoBatch {
		words = append(words, strconv.Itoa(1000+i))
		lines = append(lines, words[i]+"\n")
	}
	work := func(ctx context.Context, length time.Duration) (int, error) {
		batches, err := drive(1, length, func(int) error {
			printed, err := echo(ctx, words)
			if err == nil && !slices.Equal(slices.Sorted(strings.Lines(printed)), lines) {
				return fmt.Errorf("wrong output: %.200q", printed)
			}
			return err
		})
		return batches * echoBatch, err
	}
	return trial{work: work, stop: func() error { return nil }}
}

// filter runs a command with lines as its input, and returns its output.
func filter(ctx context.Context, lines []string, command ...string) (string, error) {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdin = strings.NewReader(strings.Join(lines, "\n"))
	out, err := cmd.Output()
	return string(out), err
}

func startXargsEcho(context.Context) (trial, error) {
	return echoTrial(func(ctx context.Context, lines []string) (string, error) {
		return filter(ctx, lines, "xargs", "-n1", "-P2", "echo")
	}), nil
}

func startMapExec(context.Context) (trial, error) {
	program, err := buildCommand()
	return echoTrial(func(ctx context.Context, lines []string) (string, error) {
		out, err := filter(ctx, lines, program, "map", "--exec", "-j", "2", "--", "echo")
		if err != nil {
			return "", err
		}
		var printed strings.Builder
		for line := range strings.Lines(out) {
			var outcome struct{ Stdout string }
			if err := json.Unmarshal([]byte(line), &outcome); err != nil {
				return "", err
			}
			printed.WriteString(outcome.Stdout)
		}
		return printed.String(), nil
	}), err
}

func startCommandAPI(context.Context) (trial, error) {
	return echoTrial(func(ctx context.Context, lines []string) (string, error) {
		pool, err := spawner.NewPool(ctx, spawner.Config{Workers: 2})
		if err != nil {
			return "", err
		}
		defer pool.Close()
		jobs := make([]*wproto.Job, len(lines))
		for i, line := range lines {
			echo := wproto.Command{Args: []string{"echo", line}}
			if jobs[i], err = wproto.Submit(ctx, pool, wproto.RunCommand, echo, wproto.CaptureOutput()); err != nil {
				return "", err
			}
		}
		var printed strings.Builder
		for _, job := range jobs {
			if _, err := wproto.Result[wproto.Payload](ctx, job); err != nil {
				return "", err
			}
			stdout, _ := job.Output()
			printed.Write(stdout)
		}
		return printed.String(), nil
	}), nil
}
