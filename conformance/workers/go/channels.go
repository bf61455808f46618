package main

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/wproto/wproto"
	worker "github.com/wproto/wproto/sdk/go"
)

func items(w *worker.Worker) {
	worker.HandleStream(w, "count", func(_ context.Context, p struct {
		To   int
		Fail bool
		Pad  int
	}, send func(any) error) error {
		var padding any = strings.Repeat("x", max(p.Pad, 0))
		for i := 0; p.To < 0 || i < p.To; i++ {
			item := padding
			if p.Pad <= 0 {
				item = i
			}
			if err := send(item); err != nil {
				return err
			}
		}
		if p.Fail {
			return errors.New("failed after the last item")
		}
		return nil
	})
	worker.HandleStream(w, "items", func(_ context.Context, p struct{ Values []wproto.Payload }, send func(any) error) error {
		standIns := map[string]any{`"nan"`: math.NaN(), `"blob"`: []byte("\x00\xff")}
		for _, value := range p.Values {
			item, ok := standIns[value.String()]
			if !ok {
				item = value
			}
			if err := send(item); err != nil {
				return err
			}
		}
		return nil
	})
}

var levels = map[string]slog.Level{
	"trace": slog.LevelDebug - 4, "debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError,
}

func notes(w *worker.Worker) {
	worker.Handle(w, "progress", func(ctx context.Context, p struct{ Steps int }) (any, error) {
		for step := 1; step <= p.Steps; step++ {
			worker.Progress(ctx, float64(step), float64(p.Steps), "step "+strconv.Itoa(step))
		}
		return nil, nil
	})
	worker.Handle(w, "log", func(ctx context.Context, p struct {
		Level, Message string
		Fields         map[string]any
		Count          int
	}) (any, error) {
		var fields []any
		for _, name := range slices.Sorted(maps.Keys(p.Fields)) {
			fields = append(fields, name, p.Fields[name])
		}
		for range max(p.Count, 1) {
			worker.Logger(ctx).Log(ctx, levels[p.Level], p.Message, fields...)
		}
		return nil, nil
	})
}

func blobs(w *worker.Worker) {
	type blob struct{ Data []byte }
	worker.Handle(w, "mirror", func(_ context.Context, p blob) ([]byte, error) { return p.Data, nil })
	worker.Handle(w, "reverse", func(_ context.Context, p blob) ([]byte, error) {
		slices.Reverse(p.Data)
		return p.Data, nil
	})
	worker.Handle(w, "blobs", func(_ context.Context, p struct{ Parts [][]byte }) (map[string]any, error) {
		sizes := make([]int, len(p.Parts))
		for i, part := range p.Parts {
			sizes[i] = len(part)
		}
		return map[string]any{"sizes": sizes, "parts": p.Parts}, nil
	})
	worker.Handle(w, "bytes", func(_ context.Context, p struct{ Size int }) ([]byte, error) {
		data := make([]byte, p.Size)
		for i := range data {
			data[i] = byte(i % 251)
		}
		return data, nil
	})
	worker.Handle(w, "write", func(_ context.Context, p struct{ Stdout, Stderr []byte }) (any, error) {
		_, outErr := os.Stdout.Write(p.Stdout)
		_, errErr := os.Stderr.Write(p.Stderr)
		return nil, errors.Join(outErr, errErr)
	})
}
