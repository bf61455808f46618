package spawner_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
)

// binary returns bytes of every value, which are not UTF-8.
func binary(size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(i*7 + i>>8)
	}
	return data
}

func requireOutput(t *testing.T, job *wproto.Job, stdout, stderr string) {
	t.Helper()
	out, errOut := job.Output()
	require.True(t, string(out) == stdout, "stdout has %d bytes, not %d: %.80q", len(out), len(stdout), out)
	require.True(t, string(errOut) == stderr, "stderr has %d bytes, not %d: %.80q", len(errOut), len(stderr), errOut)
}

func TestOutputIsExactLiveCapturedOrAppended(t *testing.T) {
	t.Parallel()
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		pool, log := openOne(t, command)
		stdout, stderr := append(binary(200_000), "\n"+`{"jsonrpc":"2.0","id":2,"result":1}`+"\n"...), []byte("secret\r\n\x00\xff")

		var out, errOut bytes.Buffer
		testkit.Result[any](t, submitWith(t, pool, wproto.WithOutput(&out, &errOut), "write", stdout, stderr))
		assert.True(t, bytes.Equal(stdout, out.Bytes()), "%d bytes of %d", out.Len(), len(stdout))
		assert.Equal(t, stderr, errOut.Bytes())

		job := submitWith(t, pool, wproto.CaptureOutput(), "write", stdout, stderr)
		testkit.Result[any](t, job)
		requireOutput(t, job, string(stdout), string(stderr))

		path := filepath.Join(t.TempDir(), "output")
		testkit.Result[any](t, submitWith(t, pool, wproto.AppendOutput(path), "write", stdout, []byte{}))
		testkit.Result[any](t, submitWith(t, pool, wproto.AppendOutput(path), "write", []byte{}, stderr))
		appended, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.True(t, string(appended) == string(stdout)+string(stderr), "%d bytes", len(appended))

		require.NoError(t, pool.Close())
		assert.Empty(t, log.Find("secret"))
	})
}

// OUTP-3
func TestOutputIsTheJobsOwnAmongOthersThatPrint(t *testing.T) {
	t.Parallel()
	for name, command := range map[string][]string{"php": testkit.PHP(t), "go": testkit.Go(t, 1), "concurrent": testkit.Go(t, 4)} {
		t.Run(name, func(t *testing.T) {
			pool, log := openOne(t, command)
			var jobs []*wproto.Job
			for i := range 40 {
				for range i % 4 {
					testkit.Submit(t, pool, "print", "noise", "noise", 20)
				}
				jobs = append(jobs, submitWith(t, pool, wproto.CaptureOutput(), "print", "own"+strconv.Itoa(i), "!", 20))
			}
			for i, job := range jobs {
				testkit.Result[any](t, job)
				requireOutput(t, job, strings.Repeat("own"+strconv.Itoa(i), 20), strings.Repeat("!", 20))
				require.Equal(t, jobs[0].PID(), job.PID())
			}
			require.NoError(t, pool.Shutdown(testkit.Context(t)))
			assert.Empty(t, log.Find("own"))
			assert.Equal(t, 60*2*20, strings.Count(strings.Join(log.Find("noise"), ""), "noise"))
		})
	}
}

func TestCapturedOutputStopsAtItsLimit(t *testing.T) {
	t.Parallel()
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		pool, _ := openOne(t, command)
		req, err := wproto.NewRequest("write", []any{binary(300_000), []byte("short")}, wproto.CaptureOutput())
		require.NoError(t, err)
		req.OutputLimit = 1000
		job, err := pool.Submit(testkit.Context(t), req)
		require.NoError(t, err)
		assert.ErrorContains(t, testkit.Failure(t, job, wproto.Failed), "capture limit of 1000 bytes")
		stdout, _ := job.Output()
		assert.Equal(t, binary(1000), stdout)

		job = submitWith(t, pool, wproto.CaptureOutput(), "print", "next")
		testkit.Result[any](t, job)
		requireOutput(t, job, "next", "")
	})
}

func TestOutputComesLiveAndSurvivesACrash(t *testing.T) {
	t.Parallel()
	pool, _ := openOne(t, []string{"php", "testdata/channels.php"})
	job := submitWith(t, pool, wproto.CaptureOutput(), "perish", 0)
	_ = testkit.Failure(t, job, wproto.Crashed)
	requireOutput(t, job, "out\xff", "err\x00")

	arrived := make(chan string, 16)
	live := writerFunc(func(p []byte) { arrived <- string(p) })
	job = submitWith(t, pool, wproto.WithOutput(live, live), "perish", testkit.Forever)
	for seen := ""; len(seen) < 8; {
		select {
		case chunk := <-arrived:
			seen += chunk
		case <-job.Done():
			t.Fatalf("the job ended after %q", seen)
		}
	}
	kill(t, job.PID())
	_ = testkit.Failure(t, job, wproto.Crashed)
}

type writerFunc func(p []byte)

func (w writerFunc) Write(p []byte) (int, error) {
	w(p)
	return len(p), nil
}

func TestAWriterThatIsFarBehindCanCallItsOwnPool(t *testing.T) {
	t.Parallel()
	pool, _ := openOne(t, testkit.Go(t, 1))
	total := 0
	slow := writerFunc(func(p []byte) {
		if total == 0 {
			testkit.Call[int](t, pool, "pid")
		}
		total += len(p)
	})
	_, err := wproto.Call[any](testkit.Context(t), pool, "print", []any{strings.Repeat("x", 4096), "", 1024}, wproto.WithOutput(slow, nil))
	require.NoError(t, err)
	assert.Equal(t, 4<<20, total)
}

func TestOutputIsRefusedWithoutTheCapability(t *testing.T) {
	t.Parallel()
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		pool, _ := openOne(t, testkit.StdioOnly(command))
		ran := newLedger(t)
		_, err := wproto.Call[any](testkit.Context(t), pool, "record", []string{ran.path, "refused"}, wproto.CaptureOutput())
		var e *wproto.Error
		require.ErrorAs(t, err, &e)
		assert.Equal(t, protocol.CodeUnavailable, e.Code)
		assert.Equal(t, wproto.Rejected, e.Status())
		ran.add(t, pool, 1)
		ran.requireEachRanOnce(t)
	})
}

func TestAJobWhoseOutputFileCannotBeOpenedDoesNotRun(t *testing.T) {
	t.Parallel()
	pool, _ := openOne(t, testkit.PHP(t))
	ran, path := newLedger(t), filepath.Join(t.TempDir(), "absent", "output")
	_, err := wproto.Call[any](testkit.Context(t), pool, "record", []string{ran.path, "refused"}, wproto.AppendOutput(path))
	require.ErrorContains(t, err, path)
	ran.add(t, pool, 1)
	ran.requireEachRanOnce(t)
}

func TestAPauseCutsNoOutputShort(t *testing.T) {
	t.Parallel()
	pool, _ := open(t, spawner.Config{Command: testkit.Python(t), Env: []string{"PYTHONUNBUFFERED=1"}})
	const size = 4 << 20 // more than the host takes ahead of a writer
	total, entered, release := 0, make(chan struct{}), make(chan struct{})
	held := writerFunc(func(p []byte) {
		if total == 0 {
			close(entered)
			<-release
		}
		total += len(p)
	})
	job := submitWith(t, pool, wproto.WithOutput(held, nil), "print", strings.Repeat("x", size))
	<-entered
	pause(t, job)
	require.NoError(t, job.Resume())
	close(release)
	testkit.Result[any](t, job)
	assert.Equal(t, size, total)
}
