package spawner_test

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
)

func TestBlobsTravelInParamsResultsAndItems(t *testing.T) {
	everyWire(t, func(t *testing.T, pool *spawner.Pool, _ *testkit.Log) {
		for _, data := range [][]byte{{}, {'\n'}, []byte(replyID), binary(65_536), binary(300_001)} {
			reversed := slices.Clone(data)
			slices.Reverse(reversed)
			require.True(t, bytes.Equal(reversed, testkit.Call[[]byte](t, pool, "reverse", data)), "%d bytes", len(data))
		}

		type parts struct {
			Sizes []int    `json:"sizes,omitempty"`
			Parts [][]byte `json:"parts"`
		}
		sent := parts{Parts: [][]byte{binary(5000), {}, {0xff}, binary(5000)}}
		got, err := wproto.Call[parts](testkit.Context(t), pool, "blobs", sent)
		require.NoError(t, err)
		assert.Equal(t, parts{[]int{5000, 0, 1, 5000}, sent.Parts}, got)

		want := [][]byte{{0, 0xff}, {0, 0xff}}
		items, err := drain[[]byte](t, pool, "items", []string{"blob", "blob"})
		require.NoError(t, err)
		assert.Equal(t, want, items)
		assert.Equal(t, want, testkit.Call[[][]byte](t, pool, "items", []string{"blob", "blob"}))
	})
}

func TestAPayloadKeepsItsBlobsAndShowsThemAsBase64(t *testing.T) {
	everyWire(t, func(t *testing.T, pool *spawner.Pool, _ *testkit.Log) {
		data := binary(5000)
		text, err := json.Marshal(data)
		require.NoError(t, err)
		payload := testkit.Call[wproto.Payload](t, pool, "mirror", data)
		assert.Equal(t, string(text), payload.String())
		assert.Equal(t, string(text), `"`+testkit.Call[string](t, pool, "mirror", data)+`"`)
		assert.Equal(t, string(text[1:len(text)-1]), testkit.Call[any](t, pool, "mirror", data))
		assert.Equal(t, data, testkit.Call[[]byte](t, pool, "mirror", payload))

		nested := testkit.Call[struct{ Parts []wproto.Payload }](t, pool, "blobs", []any{payload, payload})
		require.Len(t, nested.Parts, 2)
		assert.Equal(t, data, testkit.Call[[]byte](t, pool, "mirror", nested.Parts[1]))

		var first, second []byte
		require.NoError(t, payload.Decode(&first))
		clear(first)
		require.NoError(t, payload.Decode(&second))
		assert.True(t, bytes.Equal(data, second), "a payload is immutable")
	})
}

func TestABufferCanBeReusedAfterSubmit(t *testing.T) {
	everyWire(t, func(t *testing.T, pool *spawner.Pool, _ *testkit.Log) {
		busy, buffer := testkit.Occupy(t.Context(), t, pool), binary(100_000)
		job := testkit.Submit(t, pool, "mirror", buffer)
		clear(buffer)
		busy.Cancel()
		assert.True(t, bytes.Equal(binary(100_000), testkit.Result[[]byte](t, job)))
	})
}

func TestAPlainWorkerGetsAndGivesBase64(t *testing.T) {
	t.Parallel()
	pool, log := open(t, spawner.Config{Command: puppet(plain), Logger: testkit.NewLog(hclog.Trace)})
	reply := `{"jsonrpc":"2.0","id":ID,"result":"AP8="}` + "\n"
	assert.Equal(t, []byte{0, 0xff}, testkit.Call[[]byte](t, pool, "say", reply, bytes.Repeat([]byte{0xff}, 6000)))
	require.NoError(t, pool.Close())
	assert.Len(t, log.Find(`,"////////////////`), 1)
	assert.Empty(t, log.Find(`"ref"`))
}

func TestBlobsOverTheLimitFailOnlyTheirJob(t *testing.T) {
	t.Parallel()
	testkit.EachWire(t, func(t *testing.T, command []string) {
		const limit = 100_000
		pool, _ := open(t, spawner.Config{Command: command, Limits: protocol.Limits{Line: 4096, Blob: limit}})
		pid := testkit.Call[int](t, pool, "pid")
		assert.Len(t, testkit.Call[[]byte](t, pool, "mirror", binary(limit)), limit)

		_, err := wproto.Call[[]byte](testkit.Context(t), pool, "mirror", []any{binary(limit + 1)})
		require.ErrorIs(t, err, wproto.ErrTooLarge)
		require.ErrorIs(t, err, wproto.ErrRejected)
		require.ErrorContains(t, err, "100000")

		e := testkit.Failure(t, testkit.Submit(t, pool, "bytes", limit+1), wproto.Failed)
		assert.Equal(t, protocol.CodeResultTooLarge, e.Code)
		assert.Contains(t, e.Message, "100000")
		assert.Equal(t, pid, testkit.Call[int](t, pool, "pid"))
	})
}

// BLOB-5
func TestABlobCutShortByACrashIsNeverDelivered(t *testing.T) {
	t.Parallel()
	const (
		list   = `"blobs":[{"ref":"0123456789abcdef-0","size":5}]}` + "\n"
		result = `{"jsonrpc":"2.0","id":ID,"result":"0123456789abcdef-0",` + list
		item   = `{"jsonrpc":"2.0","method":"rpc.item","params":{"id":ID,"value":"0123456789abcdef-0"},` + list
	)
	for _, part := range []string{"", "hell"} {
		pool, _ := openOne(t, puppet(withChannels))
		assert.Equal(t, []byte("hello"), testkit.Call[[]byte](t, pool, "say", result+"hello"))
		_ = testkit.Failure(t, testkit.Submit(t, pool, "die", result+part), wproto.Crashed)

		pool, _ = openOne(t, puppet(withChannels))
		items, err := drain[[]byte](t, pool, "die", item+"whole"+item+part)
		require.ErrorIs(t, err, wproto.ErrCrashed)
		assert.Equal(t, [][]byte{[]byte("whole")}, items)
	}
}
