package spawner_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
)

// LIM-1
func TestARequestOverALimitIsNeverSent(t *testing.T) {
	pool, log := open(t, spawner.Config{
		Command: testkit.PHP(t), Limits: protocol.Limits{Line: 4096, Depth: 3}, Logger: testkit.NewLog(hclog.Trace),
	})
	for limit, value := range map[string]any{"line limit of 4096": strings.Repeat("x", 4096), "depth limit of 3": [][][]int{{{1}}}} {
		_, err := wproto.Submit(t.Context(), pool, "echo", []any{value})
		assert.ErrorIs(t, err, wproto.ErrRejected)
		assert.ErrorIs(t, err, wproto.ErrTooLarge)
		assert.ErrorContains(t, err, limit)
	}
	_, err := wproto.Submit(t.Context(), pool, "rpc.cancel", nil)
	assert.ErrorIs(t, err, wproto.ErrMethodNotFound)
	_, err = wproto.Submit(t.Context(), pool, "echo", 7)
	assert.ErrorIs(t, err, wproto.ErrInvalidParams)
	require.NoError(t, pool.Close())
	assert.Len(t, log.Find("-->"), 1, "only the handshake")
}

// LIM-1
func TestAWorkersOwnLineLimitBindsRequests(t *testing.T) {
	pool, _ := openOne(t, puppet(`"result":{"protocol":1,"limits":{"line":500}}`))
	_, err := wproto.Submit(t.Context(), pool, "say", []string{strings.Repeat("x", 500)})
	assert.ErrorContains(t, err, "line limit of 500")
}

func TestAResultJustOverALimitFailsAlone(t *testing.T) {
	testkit.EachWire(t, func(t *testing.T, command []string) {
		const line, fits = 4096, 4096 - len(`{"jsonrpc":"2.0","id":2,"result":""}`)
		pool, _ := open(t, spawner.Config{Command: command, Limits: protocol.Limits{Line: line, Depth: 5}})
		pid := testkit.Call[int](t, pool, "pid")
		assert.Len(t, testkit.Call[string](t, pool, "repeat", "x", fits), fits)
		assert.Equal(t, "[[[[[]]]]]", testkit.Call[wproto.Payload](t, pool, "nest", 5).String())
		for limit, job := range map[string]*wproto.Job{
			"4096": testkit.Submit(t, pool, "repeat", "x", fits+1), "depth": testkit.Submit(t, pool, "nest", 6),
		} {
			e := testkit.Failure(t, job, wproto.Failed)
			assert.ErrorIs(t, e, wproto.ErrTooLarge)
			assert.Contains(t, e.Message, limit)
		}
		assert.Equal(t, pid, testkit.Call[int](t, pool, "pid"))
	})
}

func TestALineWithoutEndFailsOnlyItsJob(t *testing.T) {
	for name, start := range map[string]string{"reply": `{"jsonrpc":"2.0","id":ID,"result":"`, "noise": ""} {
		t.Run(name, func(t *testing.T) {
			pool, _ := open(t, spawner.Config{Command: puppet(plain), Limits: protocol.Limits{Line: 1 << 16}, Grace: shortGrace})
			flood, next := testkit.Submit(t, pool, "flood", start), testkit.Submit(t, pool, "say", replyID)
			assert.Contains(t, testkit.Failure(t, flood, wproto.Failed).Message, "line limit of 65536")
			assert.Equal(t, 2, testkit.Result[int](t, next))
		})
	}
}

func TestTheHostEnforcesLimitsOnAPlainWorker(t *testing.T) {
	pool, _ := open(t, spawner.Config{Command: puppet(plain), Limits: protocol.Limits{Depth: 2}})
	job := testkit.Submit(t, pool, "say", `{"jsonrpc":"2.0","id":ID,"result":[[[]]]}`+"\n")
	assert.Contains(t, testkit.Failure(t, job, wproto.Failed).Message, "depth limit of 2")
	assert.Equal(t, 3, testkit.Call[int](t, pool, "say", replyID))
}

func TestLargeMessagesCrossWholeInBothDirections(t *testing.T) {
	test := func(t *testing.T, command []string) {
		pool, _ := openOne(t, command)
		jobs := map[string]*wproto.Job{}
		for i, size := range []int{1, 20 << 10, 512 << 10, 512 << 10, 20 << 10, 1, 100 << 10} {
			value := strings.Repeat(strconv.Itoa(i), size)
			jobs[value] = testkit.Submit(t, pool, "echo", value)
		}
		for value, job := range jobs {
			assert.True(t, value == testkit.Result[string](t, job), "%d bytes", len(value))
		}
	}
	testkit.EachWire(t, test)
	t.Run("concurrent", func(t *testing.T) { test(t, testkit.Go(t, 4)) })
}

func TestADeadlineCoversABlockedWrite(t *testing.T) {
	pool, _ := open(t, spawner.Config{Command: testkit.PHP(t), Grace: shortGrace})
	freeze(t, testkit.Call[int](t, pool, "pid"))
	req, err := wproto.NewRequest("echo", []string{strings.Repeat("x", 2<<20)})
	require.NoError(t, err)
	req.Timeout = 20 * time.Millisecond
	job, err := pool.Submit(testkit.Context(t), req)
	require.NoError(t, err)
	assert.True(t, testkit.Failure(t, job, wproto.TimedOut).NotStarted)
	assert.Equal(t, "1", echo(t, pool, "1"))
}
