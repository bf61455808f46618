package main

import (
	"context"

	"github.com/wproto/wproto"
	worker "github.com/wproto/wproto/sdk/go"
)

func nested(w *worker.Worker) {
	worker.Handle(w, "delegate", func(ctx context.Context, p struct {
		Method string `json:"method" wproto:"required"`
		Params wproto.Payload
		Pool   string
		Copies int
	}) (result wproto.Payload, err error) {
		jobs := make([]*wproto.Job, max(p.Copies, 1))
		for i := range jobs {
			if jobs[i], err = wproto.Submit(ctx, worker.Host(ctx), p.Method, p.Params, wproto.OnPool(p.Pool)); err != nil {
				return result, err
			}
		}
		for _, job := range jobs {
			if result, err = wproto.Result[wproto.Payload](ctx, job); err != nil {
				break
			}
		}
		return result, err
	})
}
