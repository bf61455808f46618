package worker_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	worker "github.com/wproto/wproto/sdk/go"
)

func TestItemsComeFromAWorkerInProcess(t *testing.T) {
	w := worker.New()
	worker.HandleStream(w, "parts", func(_ context.Context, p struct{ Fail bool }, send func([]byte) error) error {
		buffer := []byte{0}
		for ; buffer[0] < 3; buffer[0]++ {
			if err := send(buffer); err != nil {
				return err
			}
		}
		if p.Fail {
			return errors.New("no more")
		}
		return nil
	})
	want := [][]byte{{0}, {1}, {2}}
	assert.Equal(t, want, testkit.Call[[][]byte](t, w, "parts"))

	var got [][]byte
	var last error
	for item, err := range wproto.Stream[[]byte](testkit.Context(t), w, "parts", []bool{true}) {
		last = err
		if err == nil {
			got = append(got, item)
		}
	}
	assert.Equal(t, want, got)
	assert.ErrorContains(t, last, "no more")
}

func TestLeavingTheLoopStopsAHandlerInProcess(t *testing.T) {
	w, ended := worker.New(), make(chan error, 1)
	var sent atomic.Int64
	worker.HandleStream(w, "endless", func(_ context.Context, _ none, send func([]byte) error) (err error) {
		for item := make([]byte, 1<<10); err == nil; sent.Add(1) {
			err = send(item)
		}
		ended <- err
		return err
	})
	ctx, taken := testkit.Context(t), int64(0)
	for _, err := range wproto.Stream[[]byte](ctx, w, "endless", nil) {
		require.NoError(t, err)
		require.Less(t, sent.Load()-taken, int64(100), "the look-ahead is bounded")
		taken++
		if taken == 300 {
			break
		}
	}
	select {
	case err := <-ended:
		assert.ErrorIs(t, err, context.Canceled)
	case <-ctx.Done():
		t.Fatal("the handler is still sending")
	}
}

func TestProgressAndRecordsComeFromAWorkerInProcess(t *testing.T) {
	w, shared := worker.New(), slog.New(worker.LogHandler())
	worker.Handle(w, "reverse", func(ctx context.Context, p struct{ Data []byte }) ([]byte, error) {
		worker.Logger(ctx).With("file", "a.jpg").WithGroup("size").Warn("odd", "width", 3)
		shared.ErrorContext(ctx, "broken", "err", errors.New("no disk"))
		worker.Progress(ctx, 2, 2, "done")
		slices.Reverse(p.Data)
		return p.Data, nil
	})
	var records []string
	var last wproto.Progress
	data := []byte{1, 2, 0xff}
	got, err := wproto.Call[[]byte](testkit.Context(t), w, "reverse", []any{data},
		wproto.OnProgress(func(p wproto.Progress) { last = p }),
		wproto.OnLog(func(r wproto.Record) { records = append(records, r.Level+" "+r.Message+" "+r.Fields.String()) }))
	require.NoError(t, err)
	assert.Equal(t, []byte{0xff, 2, 1}, got)
	assert.Equal(t, []byte{1, 2, 0xff}, data, "the handler has a copy")
	assert.Equal(t, wproto.Progress{Done: 2, Total: 2, Message: "done"}, last)
	assert.Equal(t, []string{`warn odd {"file":"a.jpg","size.width":3}`, `error broken {"err":"no disk"}`}, records)
}

func TestProgressOutsideAJobDoesNoHarm(t *testing.T) {
	assert.NotPanics(t, func() {
		worker.Progress(t.Context(), 1, 2, "")
		worker.Logger(t.Context()).Debug("no job")
	})
}
