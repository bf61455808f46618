// The Go SDK's test worker. It offers the methods that the tests of hosts and of the protocol call.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/wproto/wproto"
	worker "github.com/wproto/wproto/sdk/go"
)

type none struct{}

func main() {
	w := worker.New()
	w.Concurrency = concurrency()
	hooks(w)
	values(w)
	behaviour(w)
	items(w)
	notes(w)
	blobs(w)
	nested(w)
	untidy(w)
	w.Main()
}

// concurrency is the first argument, if there is one.
func concurrency() (n int) {
	if len(os.Args) > 1 {
		_, _ = fmt.Sscan(os.Args[1], &n)
	}
	return n
}

func hooks(w *worker.Worker) {
	var args wproto.Payload
	var settings struct {
		Fail         string
		ShutdownFile string `json:"shutdown_file"`
	}
	var spoiled atomic.Bool
	w.OnStart = func(given wproto.Payload) error {
		args = given
		if given.Decode(&settings) == nil && settings.Fail != "" {
			return errors.New(settings.Fail)
		}
		return nil
	}
	w.OnShutdown = func() error {
		if settings.ShutdownFile == "" {
			return nil
		}
		return appendLine(settings.ShutdownFile, "shutdown")
	}
	w.AfterJob = func(context.Context) error {
		if spoiled.Load() {
			return errors.New("the state is spoiled")
		}
		return nil
	}
	worker.Handle(w, "args", func(context.Context, none) (wproto.Payload, error) { return args, nil })
	worker.Handle(w, "spoil", func(context.Context, none) (string, error) {
		spoiled.Store(true)
		return "spoiled", nil
	})
}

func values(w *worker.Worker) {
	worker.Handle(w, "echo", func(_ context.Context, p struct {
		Value wproto.Payload `json:"value" wproto:"required"`
	}) (wproto.Payload, error) {
		return p.Value, nil
	})
	worker.Handle(w, "subtract", func(_ context.Context, p struct {
		Minuend    int `json:"minuend" wproto:"required"`
		Subtrahend int `json:"subtrahend" wproto:"required"`
	}) (int, error) {
		return p.Minuend - p.Subtrahend, nil
	})
	worker.Handle(w, "fail", func(_ context.Context, p struct {
		Message   string
		Code      int
		Permanent bool
	}) (any, error) {
		return nil, &worker.Error{Err: failure(p.Message), Code: p.Code, Permanent: p.Permanent}
	})
	worker.Handle(w, "unencodable", func(_ context.Context, p struct{ Kind string }) (any, error) {
		if p.Kind == "error" {
			return nil, errors.New("bad byte \xff")
		}
		buried := map[string]any{"rows": []any{map[string]any{"price": math.NaN()}}}
		return map[string]any{"nan": math.NaN(), "utf8": "\xff", "infinity": math.Inf(1), "buried": buried}[p.Kind], nil
	})
	worker.Handle(w, "repeat", func(_ context.Context, p struct {
		Text  string
		Count int
	}) (string, error) {
		return strings.Repeat(p.Text, p.Count), nil
	})
	worker.Handle(w, "nest", func(_ context.Context, p struct{ Depth int }) (json.RawMessage, error) {
		return json.RawMessage(strings.Repeat("[", p.Depth) + strings.Repeat("]", p.Depth)), nil
	})
	worker.Handle(w, "context", func(ctx context.Context, _ none) (map[string]any, error) {
		job := worker.JobFrom(ctx)
		result := map[string]any{"timeout": nil, "attempt": job.Attempt, "name": job.Name, "tag": job.Tag, "traceparent": job.Traceparent}
		if deadline, ok := ctx.Deadline(); ok {
			result["timeout"] = time.Until(deadline).Milliseconds()
		}
		return result, nil
	})
}

func behaviour(w *worker.Worker) {
	worker.Handle(w, "print", func(_ context.Context, p struct {
		Stdout, Stderr string
		Count          int
	}) (string, error) {
		for range max(p.Count, 1) {
			fmt.Print(p.Stdout)
			fmt.Fprint(os.Stderr, p.Stderr)
		}
		return "printed", nil
	})
	worker.Handle(w, "sleep", func(ctx context.Context, p struct{ MS int }) (any, error) { return nil, sleep(ctx, p.MS) })
	worker.Handle(w, "block", func(_ context.Context, p struct{ MS int }) (any, error) {
		return nil, sleep(context.Background(), p.MS)
	})
	worker.Handle(w, "exit", func(_ context.Context, p struct{ Code int }) (any, error) {
		os.Exit(p.Code)
		return nil, nil
	})
	worker.Handle(w, "pid", func(context.Context, none) (int, error) { return os.Getpid(), nil })
	worker.Handle(w, "record", func(ctx context.Context, p struct {
		Path, Line string
		MS         int
	}) (string, error) {
		if err := appendLine(p.Path, p.Line); err != nil {
			return "", err
		}
		return p.Line, sleep(ctx, p.MS)
	})
}

// failure is an error with a cause that its message leaves out.
type failure string

func (f failure) Error() string { return string(f) }
func (failure) Unwrap() error   { return errors.New("root cause") }

func sleep(ctx context.Context, ms int) error {
	if ms == 0 {
		return nil
	}
	select {
	case <-time.After(time.Duration(ms) * time.Millisecond):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func appendLine(path, line string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(line + "\n")
	return errors.Join(err, f.Close())
}
