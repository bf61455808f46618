package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	sdk "github.com/wproto/wproto/sdk/go"
)

// stepper runs steps: one as a command that is given its name, and otherwise as a worker.
func stepper() {
	type params struct {
		Name string `json:"name"`
		Pool string `json:"pool,omitempty"` // runs a child there afterwards
	}
	if len(os.Args) > 1 {
		err := step(context.Background(), os.Args[1])
		if err != nil {
			os.Exit(1)
		}
		return
	}
	w := sdk.New()
	sdk.Handle(w, "step", func(ctx context.Context, p params) (string, error) {
		err := step(ctx, p.Name)
		if err != nil || p.Pool == "" {
			return p.Name, err
		}
		return wproto.Call[string](ctx, sdk.Host(ctx), "step", params{Name: p.Name + "'s child"}, wproto.OnPool(p.Pool))
	})
	w.Main()
}

// step adds its name to the file ran. If the file hold names it, or it and its run as in 7.2, it adds that to the file
// held too, and waits for hold to go. It fails if the file fail names it.
func step(ctx context.Context, name string) error {
	words := func(file string) []string {
		data, _ := os.ReadFile(file)
		return strings.Fields(string(data))
	}
	note := func(file string) {
		f, _ := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		defer f.Close()
		fmt.Fprintln(f, name)
	}
	note("ran")
	run := fmt.Sprint(name, ".", len(slices.DeleteFunc(words("ran"), func(other string) bool { return other != name })))
	held := func() bool {
		return slices.ContainsFunc(words("hold"), func(w string) bool { return w == name || w == run })
	}
	if held() {
		note("held")
	}
	for held() && ctx.Err() == nil {
		time.Sleep(2 * time.Millisecond)
	}
	if slices.Contains(words("fail"), name) {
		return errors.New("out of step")
	}
	return ctx.Err()
}

// steps is a directory for steppers.
type steps struct {
	t   *testing.T
	dir string
}

func newSteps(t *testing.T) steps { return steps{t, t.TempDir()} }

// numbers returns the names of the steps from first to last.
func numbers(first, last int) (names []string) {
	for n := first; n <= last; n++ {
		names = append(names, strconv.Itoa(n))
	}
	return names
}

func (s steps) write(file string, lines ...string) {
	require.NoError(s.t, os.WriteFile(filepath.Join(s.dir, file), []byte(strings.Join(lines, "\n")+"\n"), 0o600))
}

func (s steps) remove(file string) { require.NoError(s.t, os.Remove(filepath.Join(s.dir, file))) }

func (s steps) lines(file string) []string {
	return slices.DeleteFunc(testkit.Lines(s.t, filepath.Join(s.dir, file)), func(line string) bool { return line == "" })
}

// await waits until a file has at least that many lines.
func (s steps) await(file string, lines int) {
	s.t.Helper()
	require.Eventually(s.t, func() bool { return len(s.lines(file)) >= lines }, testkit.Patience, 2*time.Millisecond, file)
}

func (s steps) command(args ...string) *exec.Cmd {
	cmd := program(s.t, args...)
	cmd.Dir = s.dir
	return cmd
}

func (s steps) start(args ...string) *running { return launch(s.t, s.command(args...)) }

// run runs a command that must exit with the status, and returns its stdout and stderr together.
func (s steps) run(status int, args ...string) string {
	s.t.Helper()
	cmd := s.command(args...)
	out, _ := cmd.CombinedOutput()
	require.Equal(s.t, status, cmd.ProcessState.ExitCode(), "%s", out)
	return string(out)
}

// consume has two steppers take the queue's jobs.
func (s steps) consume(q onQueue) {
	r := s.start(slices.Concat([]string{"consume", "-j", "2"}, q.flags, []string{"--", "stepper"})...)
	s.t.Cleanup(func() {
		r.signal(os.Kill)
		r.status()
	})
}

// completed returns the input lines of map's outcomes, all of which must have completed.
func completed(t *testing.T, outcomes []string) (lines []string) {
	t.Helper()
	for _, text := range outcomes {
		var outcome struct {
			Line   json.Number
			Status string
		}
		require.NoError(t, json.Unmarshal([]byte(text), &outcome))
		assert.Equal(t, "completed", outcome.Status, text)
		lines = append(lines, outcome.Line.String())
	}
	return lines
}
