package limitstest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
)

var (
	limits = protocol.Limits{Line: 8192, Depth: 9, Blob: 100_000}
	flags  = []string{"--max-line", "8192", "--max-depth", "9", "--max-blob", "100000"}
)

// edge is a job whose message is exactly at a limit with params(0), and past it with params(1).
type edge struct {
	limit, method string
	params        func(excess int) string
}

// Each of these fits as the first job of a worker, whose id on the wire has one digit.
var results = []edge{
	{"line limit of 8192", "repeat", func(n int) string {
		return fmt.Sprintf(`["x",%d]`, limits.Line-len(`{"jsonrpc":"2.0","id":2,"result":""}`)+n)
	}},
	{"depth limit of 9", "nest", func(n int) string { return fmt.Sprintf("[%d]", limits.Depth+n) }},
}

var blobResult = edge{"blob limit of 100000", "bytes", func(n int) string { return fmt.Sprintf("[%d]", limits.Blob+n) }}

var requests = requestsWith("")

// requestsWith returns the edges of a request that has this text for its meta.
func requestsWith(meta string) []edge {
	envelope := len(`{"jsonrpc":"2.0","id":9223372036854775807,"method":"echo","params":[""]}` + meta) // the longest id counts
	return []edge{
		{"line limit of 8192", "echo", func(n int) string { return `["` + strings.Repeat("x", limits.Line-envelope+n) + `"]` }},
		{"depth limit of 9", "echo", func(n int) string { return strings.Repeat("[", limits.Depth+n) + strings.Repeat("]", limits.Depth+n) }},
	}
}

// call watches the job, as the host does unasked on a worker that forks, so that the request is the same for all.
func (e edge) call(t *testing.T, pool *spawner.Pool, excess int) error {
	req := wproto.Request{Method: e.method, Watch: true}
	require.NoError(t, req.Params.UnmarshalJSON([]byte(e.params(excess))))
	ctx := testkit.Context(t)
	job, err := pool.Submit(ctx, req)
	if err != nil {
		return err
	}
	outcome, err := job.Wait(ctx)
	require.NoError(t, err)
	return outcome.Err()
}

func eachSDK(t *testing.T, test func(t *testing.T, command []string)) {
	for name, command := range map[string][]string{
		"go": goWorker(), "php": phpWorker(), "php isolate": phpWorker("isolate"), "php fibers": phpWorker("fibers"),
		"python": testkit.Python(t), "node": testkit.Node(t),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, command)
		})
	}
}

func TestResultsOfEachSDK(t *testing.T) {
	eachSDK(t, func(t *testing.T, command []string) {
		pool := open(t, spawner.Config{Command: command, Limits: limits})
		for _, e := range append([]edge{blobResult}, results...) {
			assert.NoError(t, e.call(t, pool, 0), e.limit)
			err := e.call(t, pool, 1)
			assert.ErrorIs(t, err, wproto.ErrFailed)
			assert.ErrorIs(t, err, wproto.ErrTooLarge)
			assert.ErrorContains(t, err, e.limit)
		}
		_, err := wproto.Call[wproto.Payload](testkit.Context(t), pool, "count", []int{-1})
		assert.ErrorContains(t, err, "line limit of 8192", "items without end, for a caller that wants no stream")
		assert.Equal(t, 1, testkit.Call[int](t, pool, "echo", 1))
		assert.EqualValues(t, 1, pool.Stats().Started)
	})
}

func TestRequestsToEachSDK(t *testing.T) {
	eachSDK(t, func(t *testing.T, command []string) {
		pool := open(t, spawner.Config{Command: command, Limits: limits})
		for _, e := range requestsWith(`,"meta":{"watch":true}`) {
			err := e.call(t, pool, 1)
			assert.ErrorIs(t, err, wproto.ErrRejected)
			assert.ErrorContains(t, err, e.limit)
			assert.NoError(t, e.call(t, pool, 0), e.limit)
		}
		_, err := wproto.Submit(t.Context(), pool, "mirror", [][]byte{make([]byte, limits.Blob+1)})
		assert.ErrorContains(t, err, blobResult.limit)
		assert.Len(t, testkit.Call[[]byte](t, pool, "mirror", make([]byte, limits.Blob)), limits.Blob)
	})
}

func TestCapturedOutputOfEachSDK(t *testing.T) {
	const limit = 5000
	eachSDK(t, func(t *testing.T, command []string) {
		pool := open(t, spawner.Config{Command: command})
		submit := func(size int) *wproto.Job {
			req, err := wproto.NewRequest("print", []string{strings.Repeat("o", size), strings.Repeat("e", limit)})
			require.NoError(t, err)
			req.Output, req.OutputLimit = wproto.OutputCaptured, limit
			job, err := pool.Submit(testkit.Context(t), req)
			require.NoError(t, err)
			return job
		}
		assert.ErrorContains(t, testkit.Failure(t, submit(limit+1), wproto.Failed), "capture limit of 5000")
		fits := submit(limit)
		testkit.Result[string](t, fits)
		stdout, stderr := fits.Output()
		assert.Equal(t, strings.Repeat("o", limit)+strings.Repeat("e", limit), string(stdout)+string(stderr))
	})
}

func TestCall(t *testing.T) {
	for _, e := range slices.Concat(results, requests, []edge{blobResult}) {
		args := append([]string{"call", e.method, "-"}, flags...)
		assert.NoError(t, command(t, strings.NewReader(e.params(0)), args...).Run(), e.limit)
		past := command(t, strings.NewReader(e.params(1)), args...)
		assert.Contains(t, lines(past)[0], e.limit)
		assert.Equal(t, 1, past.ProcessState.ExitCode())
	}
}

func TestMap(t *testing.T) {
	for _, e := range slices.Concat(results, requests, []edge{blobResult}) {
		input := strings.NewReader(e.params(1) + "\n" + e.params(0))
		out := lines(command(t, input, append([]string{"map", e.method, "-j1"}, flags...)...))
		require.Len(t, out, 2)
		assert.Contains(t, out[0], e.limit)
		assert.Contains(t, out[1], `"status":"completed"`, e.limit)
	}
}

func TestServe(t *testing.T) {
	for _, e := range slices.Concat(results, requests) {
		const request = `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}` + "\n"
		input := fmt.Sprintf(request, 1, e.method, e.params(1)) + fmt.Sprintf(request, 2, e.method, e.params(0))
		out := lines(command(t, strings.NewReader(input), append([]string{"serve", "-j1"}, flags...)...))
		require.Len(t, out, 2)
		slices.Sort(out)
		assert.Contains(t, out[0], e.limit)
		assert.Contains(t, out[1], `"id":2,"result"`, e.limit)
	}
}
