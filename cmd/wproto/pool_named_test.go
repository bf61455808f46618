package main

import (
	"context"
	"os"

	"github.com/wproto/wproto"
	sdk "github.com/wproto/wproto/sdk/go"
)

// hopper is a worker that passes a job along a route of pools, and answers with the first argument of each one's worker.
func hopper() {
	type params struct{ Route []string }
	w := sdk.New()
	sdk.Handle(w, "hop", func(ctx context.Context, p params) (string, error) {
		if len(p.Route) == 0 {
			return os.Args[1], nil
		}
		rest, err := wproto.Call[string](ctx, sdk.Host(ctx), "hop", params{p.Route[1:]}, wproto.OnPool(p.Route[0]))
		return os.Args[1] + rest, err
	})
	w.Main()
}
