package main

import (
	"context"

	"github.com/wproto/wproto"
	worker "github.com/wproto/wproto/sdk/go"
	"github.com/wproto/wproto/spawner"
)

// openPool starts a pool that c closes.
func openPool(ctx context.Context, c *cleanup, workers int, command []string) (*spawner.Pool, error) {
	pool, err := spawner.NewPool(ctx, spawner.Config{Command: command, Workers: workers})
	if err == nil {
		c.add(pool.Close)
	}
	return pool, err
}

func startWproto(ctx context.Context, c *cleanup, workers int, command []string) (orderFunc, error) {
	pool, err := openPool(ctx, c, workers, command)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, o Order) (Receipt, error) {
		return wproto.Call[Receipt](ctx, pool, "total", o)
	}, nil
}

func serveWproto() {
	w := worker.New()
	worker.Handle(w, "total", func(_ context.Context, o Order) (Receipt, error) { return total(o), nil })
	worker.Handle(w, "mirror", func(_ context.Context, t Tree) (Tree, error) { return t, nil })
	worker.HandleStream(w, "receipts", func(_ context.Context, count [1]int, emit func(Receipt) error) (err error) {
		for i := 0; i < count[0] && err == nil; i++ {
			err = emit(Receipt{i, 3 * i})
		}
		return err
	})
	w.Main()
}
