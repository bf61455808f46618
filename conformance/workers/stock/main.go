// Command stock is a plain worker on a JSON-RPC library that knows nothing of wproto. Its argument names the library:
// jrpc2 or jsonrpc2.
package main

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"os"

	"github.com/creachadair/jrpc2"
	"github.com/creachadair/jrpc2/channel"
	"github.com/creachadair/jrpc2/handler"
	"github.com/sourcegraph/jsonrpc2"
)

var methods = handler.Map{
	"echo":     handler.NewPos(func(_ context.Context, value json.RawMessage) json.RawMessage { return value }, "value"),
	"subtract": handler.NewPos(func(_ context.Context, a, b int64) int64 { return a - b }, "minuend", "subtrahend"),
}

func main() {
	switch os.Args[len(os.Args)-1] {
	case "jrpc2":
		err := jrpc2.NewServer(methods, nil).Start(channel.Line(os.Stdin, os.Stdout)).Wait()
		if err != nil {
			log.Fatal(err)
		}
	case "jsonrpc2":
		stream := jsonrpc2.NewPlainObjectStream(struct {
			io.Reader
			io.WriteCloser
		}{os.Stdin, os.Stdout})
		<-jsonrpc2.NewConn(context.Background(), stream, jsonrpc2.HandlerWithError(dispatch)).DisconnectNotify()
	default:
		log.Fatal("usage: stock jrpc2|jsonrpc2")
	}
}

// dispatch finds the method and binds its params, which jsonrpc2 leaves to the application.
func dispatch(ctx context.Context, _ *jsonrpc2.Conn, req *jsonrpc2.Request) (any, error) {
	method := methods[req.Method]
	if method == nil {
		return nil, &jsonrpc2.Error{Code: jsonrpc2.CodeMethodNotFound, Message: "method not found"}
	}
	parsed := jrpc2.ParsedRequest{Method: req.Method}
	if req.Params != nil {
		parsed.Params = *req.Params
	}
	return method(ctx, parsed.ToRequest())
}
