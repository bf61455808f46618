package spawner_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"

	"github.com/creachadair/jrpc2"
	"github.com/creachadair/jrpc2/channel"
	"github.com/creachadair/jrpc2/handler"
	"github.com/hashicorp/go-hclog"
	"github.com/sourcegraph/jsonrpc2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
)

// stockServers run in place of the tests when the test binary gets their name as its argument.
var stockServers = map[string]func(){
	"jsonrpc2": func() {
		stdio := struct {
			io.Reader
			io.WriteCloser
		}{os.Stdin, os.Stdout}
		serve := jsonrpc2.HandlerWithError(func(_ context.Context, _ *jsonrpc2.Conn, req *jsonrpc2.Request) (any, error) {
			if req.Method != "subtract" {
				return nil, &jsonrpc2.Error{Code: jsonrpc2.CodeMethodNotFound, Message: "method not found"}
			}
			var p [2]int
			err := json.Unmarshal(*req.Params, &p)
			return p[0] - p[1], err
		})
		<-jsonrpc2.NewConn(context.Background(), protocol.NewObjectStream(stdio), serve).DisconnectNotify()
	},
	"jrpc2": func() {
		methods := handler.Map{"subtract": handler.New(func(_ context.Context, p []int) int { return p[0] - p[1] })}
		_ = jrpc2.NewServer(methods, nil).Start(channel.Line(os.Stdin, os.Stdout)).Wait()
	},
}

func TestStockServersAreWorkers(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	for _, name := range []string{"jsonrpc2", "jrpc2"} {
		t.Run(name, func(t *testing.T) {
			pool, log := open(t, spawner.Config{Command: []string{self, name}, Workers: 2})
			assert.Empty(t, pool.Methods())
			params, want := [][]int{{42, 23}, {1, 1}, {0, 5}}, []int{19, 0, -5}
			var got []int
			for n, err := range wproto.Map[int](testkit.Context(t), pool, "subtract", slices.Values(params), wproto.WithLabels("a", "b")) {
				require.NoError(t, err)
				got = append(got, n)
			}
			assert.Equal(t, want, got)
			assert.ErrorIs(t, testkit.Failure(t, testkit.Submit(t, pool, "absent"), wproto.Failed), wproto.ErrMethodNotFound)
			_ = testkit.Failure(t, testkit.Submit(t, pool, "subtract", "one"), wproto.Failed)
			require.NoError(t, pool.Shutdown(testkit.Context(t)))
			assert.Len(t, log.Find("exited with status 0"), 2)
		})
	}
}

// INIT-8, JOB-9
func TestAPlainWorkerGetsOneBareRequestAtATime(t *testing.T) {
	pool, log := open(t, spawner.Config{Command: puppet(plain), Logger: testkit.NewLog(hclog.Trace), Grace: shortGrace})
	var last *wproto.Job
	for i := range 21 {
		var err error
		last, err = wproto.Submit(t.Context(), pool, "say", []string{replyID}[:min(20-i, 1)], wproto.WithLabels("a", "b"))
		require.NoError(t, err)
	}
	log.Await(t, `"id":22,`)
	last.Cancel()
	_ = testkit.Failure(t, last, wproto.Cancelled)

	messages := traceOf(t, pool, log)
	require.GreaterOrEqual(t, len(messages), 43)
	for i, m := range messages[:43] {
		assert.Equal(t, i%2 == 1, m.Reply)
		assert.Equal(t, wire.IntID(uint64(i/2+1)), m.ID)
		assert.Nil(t, m.Meta)
	}
	assert.Empty(t, log.Find("rpc.cancel"))
}

func TestEveryErrorOfAPlainWorkerIsAFailure(t *testing.T) {
	pool, _ := openOne(t, puppet(plain))
	for _, code := range []int{protocol.CodeNotStarted, protocol.CodeCrashed, protocol.CodeQueueFull} {
		reply := fmt.Sprintf(`{"jsonrpc":"2.0","id":ID,"error":{"code":%d,"message":"mine"}}`+"\n", code)
		assert.Equal(t, "mine", testkit.Failure(t, testkit.Submit(t, pool, "say", reply), wproto.Failed).Message)
	}
	assert.Equal(t, 5, testkit.Call[int](t, pool, "say", replyID), "no job was sent twice")
}
