package spawner_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
)

func TestCancelAndCloseEndAJobWhoseOutputFileIsNotRead(t *testing.T) {
	t.Parallel()
	flood := strings.Repeat("flood\n", 1000)
	for method, params := range map[string]any{"print": []any{flood, "", 1000}, wproto.RunCommand: script("yes flood")} {
		for _, closing := range []bool{false, true} {
			pool, _ := open(t, spawner.Config{Command: testkit.PHP(t), Grace: shortGrace})
			fifo := testkit.NewFIFO(t)
			job, err := wproto.Submit(t.Context(), pool, method, params, wproto.AppendOutput(fifo.Path))
			require.NoError(t, err)
			require.Equal(t, "flood", fifo.Next(t))
			if closing {
				require.NoError(t, pool.Close())
			} else {
				job.Cancel()
			}
			_ = testkit.Failure(t, job, wproto.Cancelled)
		}
	}
}

func TestAFIFOsReaderGetsAllOfAJobsOutputAndThenItsEnd(t *testing.T) {
	t.Parallel()
	pool, _ := openOne(t, testkit.PHP(t))
	path := filepath.Join(t.TempDir(), "fifo")
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	reader, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	require.NoError(t, err)
	defer reader.Close()
	submitWith(t, pool, wproto.AppendOutput(path), "print", "hello")
	got, err := io.ReadAll(reader)
	require.NoError(t, err)
	assert.Equal(t, "hello", string(got))
}

func TestCancelEndsAJobWhoseWriterIsStuck(t *testing.T) {
	t.Parallel()
	pool, _ := openOne(t, testkit.PHP(t))
	entered := make(chan struct{})
	stuck := writerFunc(func([]byte) {
		close(entered)
		<-t.Context().Done()
	})
	job := submitWith(t, pool, wproto.WithOutput(stuck, nil), "print", "hello")
	<-entered
	job.Cancel()
	_ = testkit.Failure(t, job, wproto.Cancelled)
}

func TestATimeoutEndsAJobWhoseWriterIsStuck(t *testing.T) {
	t.Parallel()
	pool, _ := open(t, spawner.Config{Timeout: 3 * briefly})
	stuck := writerFunc(func([]byte) { <-t.Context().Done() })
	_ = testkit.Failure(t, launch(t, pool, script("yes"), wproto.WithOutput(stuck, nil)), wproto.TimedOut)
}

func TestAWorkerThatNeverReadsCostsBoundedMemory(t *testing.T) {
	t.Parallel()
	name := strings.Repeat("x", 32<<10) // which the refusal repeats
	pool, _ := open(t, spawner.Config{
		Command: puppet(`"result":{"protocol":1,"capabilities":["nested"]}`), Limits: protocol.Limits{Line: 1 << 20, Blob: 1},
	})
	request := `{"jsonrpc":"2.0","id":COUNT,"method":"rpc.` + name + `","meta":{"parent":ID}}` + "\n"
	job := testkit.Submit(t, pool, "repeat", "", request)
	assert.ErrorContains(t, testkit.Failure(t, job, wproto.Crashed), "does not read their replies")
}

func TestAWorkerThatSpendsCreditWhichItHasNotReadIsKilled(t *testing.T) {
	t.Parallel()
	pool, _ := openOne(t, puppet(`"result":{"protocol":1,"capabilities":["items"]}`))
	item := `{"jsonrpc":"2.0","method":"rpc.item","params":{"id":ID,"value":"` + strings.Repeat("x", 128<<10) + `"}}` + "\n"
	var last error
	for _, last = range wproto.Stream[wproto.Payload](testkit.Context(t), pool, "repeat", []string{"", item}) {
		continue
	}
	assert.ErrorContains(t, last, "without credit")
}

func TestStartsThatNoOneReadsDoNotPileUp(t *testing.T) {
	t.Parallel()
	pool, _ := openOne(t, puppet(`"result":{"protocol":1,"capabilities":["started"]}`))
	started := `{"jsonrpc":"2.0","method":"rpc.started","params":{"id":ID,"pid":7}}` + "\n"
	req, err := wproto.NewRequest("say", []string{strings.Repeat(started, 5000) + strings.Replace(started, "7", "8", 1) + replyID})
	require.NoError(t, err)
	req.Watch = true
	job, err := pool.Submit(t.Context(), req)
	require.NoError(t, err)
	testkit.Result[int](t, job)
	var pids []int
	for u := range job.Updates(t.Context()) {
		pids = append(pids, u.PID)
	}
	assert.Less(t, len(pids), 100)
	assert.Equal(t, 8, pids[len(pids)-1])
}
