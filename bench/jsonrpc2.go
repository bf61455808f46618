package main

import (
	"context"
	"encoding/json"
	"os"

	"github.com/sourcegraph/jsonrpc2"
)

func startJSONRPC2(ctx context.Context, c *cleanup, workers int, command []string) (orderFunc, error) {
	return roundRobin(workers, func() (orderFunc, error) {
		pipes, err := spawn(ctx, c, command)
		if err != nil {
			return nil, err
		}
		conn := jsonrpc2.NewConn(ctx, jsonrpc2.NewPlainObjectStream(pipes), nil)
		c.add(conn.Close)
		return func(ctx context.Context, o Order) (r Receipt, err error) {
			err = conn.Call(ctx, "total", o, &r)
			return r, err
		}, nil
	})
}

func serveJSONRPC2() {
	handler := jsonrpc2.HandlerWithError(func(_ context.Context, _ *jsonrpc2.Conn, req *jsonrpc2.Request) (any, error) {
		var o Order
		err := json.Unmarshal(*req.Params, &o)
		return total(o), err
	})
	stream := jsonrpc2.NewPlainObjectStream(stdio{os.Stdin, os.Stdout})
	<-jsonrpc2.NewConn(context.Background(), stream, handler).DisconnectNotify()
}
