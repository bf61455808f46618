package spawner_test

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/protocol"
	worker "github.com/wproto/wproto/sdk/go"
	"github.com/wproto/wproto/spawner"
)

// within returns the params of a delegate job that runs a method that many levels below itself.
func within(levels int, method string, params any) []any {
	if levels == 1 {
		return []any{method, params}
	}
	return []any{"delegate", within(levels-1, method, params)}
}

func rootCause(e *wproto.Error) *wproto.Error {
	for e.Cause != nil {
		e = e.Cause
	}
	return e
}

// family starts a job whose grandchild, a command, never ends. It returns that command's pid once it runs.
func family(ctx context.Context, t *testing.T, r wproto.Runner, opts ...wproto.Option) (*wproto.Job, int) {
	t.Helper()
	begun := testkit.NewFIFO(t)
	job, err := wproto.Submit(ctx, r, "delegate", within(2, wproto.RunCommand, script(`echo $$ >"$1"; exec sleep 600`, begun.Path)), opts...)
	require.NoError(t, err)
	pid, err := strconv.Atoi(begun.Next(t))
	require.NoError(t, err)
	return job, pid
}

// NEST-6: a job that waits for nested jobs gives them its place.
func TestNestedJobsOnAPoolOfOne(t *testing.T) {
	testkit.EachWire(t, func(t *testing.T, command []string) {
		pool, _ := openOne(t, command)
		assert.Equal(t, 2, testkit.Call[int](t, pool, "delegate", "subtract", []int{3, 1}, "", 20))
		assert.Equal(t, 2, testkit.Call[int](t, pool, "delegate", within(3, "subtract", []int{3, 1})...))
		assert.Equal(t, []int{0, 1, 2}, testkit.Call[[]int](t, pool, "delegate", "count", []int{3}))
		data := binary(200_000)
		assert.True(t, bytes.Equal(data, testkit.Call[[]byte](t, pool, "delegate", within(2, "mirror", []any{data})...)))
		assert.Zero(t, pool.Stats().Crashed)
	})
}

func TestQueuedParentsStartFewProcesses(t *testing.T) {
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		t.Parallel()
		// Parents whose children run elsewhere free their slots, and may take half of MaxWaiting.
		for name, most := range map[string]uint64{"": 8, "other": 32} {
			other, _ := open(t, spawner.Config{Command: command, Logger: hclog.NewNullLogger()})
			pool, _ := open(t, spawner.Config{
				Command: command, Workers: 2, Pools: map[string]wproto.Runner{"other": other}, Logger: hclog.NewNullLogger(),
			})
			jobs := make([]*wproto.Job, 1000)
			for i := range jobs {
				jobs[i] = testkit.Submit(t, pool, "delegate", "subtract", []int{i, 1}, name)
			}
			for i, job := range jobs {
				require.Equal(t, i-1, testkit.Result[int](t, job))
			}
			assert.LessOrEqual(t, pool.Stats().Started, most, "children on pool %q", name)
			assert.EqualValues(t, min(len(name), 1)*len(jobs), other.Stats().Outcomes[wproto.Completed])
		}
	})
}

// NEST-6: a limit on nesting is an error at once, and never a wait.
func TestLimitsOnNestingReject(t *testing.T) {
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		for name, cfg := range map[string]spawner.Config{"depth": {MaxDepth: 2}, "waiting": {MaxWaiting: 2}} {
			cfg.Command = command
			pool, _ := open(t, cfg)
			e := rootCause(testkit.Failure(t, testkit.Submit(t, pool, "delegate", within(3, "echo", []int{1})...), wproto.Failed))
			assert.ErrorIs(t, e, wproto.ErrRejected, name)
			assert.Equal(t, 1, testkit.Call[int](t, pool, "delegate", within(2, "echo", []int{1})...), name)

			e = rootCause(testkit.Failure(t, testkit.Submit(t, pool, "delegate", "pid", []int{}, "nowhere"), wproto.Failed))
			assert.ErrorIs(t, e, wproto.ErrRejected)
			assert.Contains(t, e.Message, "nowhere")
		}
	})
}

func TestNestedJobsGoDeepestFirst(t *testing.T) {
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		pool, _ := open(t, spawner.Config{Command: command, Queue: 3})
		path := filepath.Join(t.TempDir(), "order")
		held := testkit.Occupy(testkit.Context(t), t, pool)
		deep := testkit.Submit(t, pool, "delegate", "delegate", []any{"record", []string{path, "deep"}, "", 3})
		top := testkit.Submit(t, pool, "record", path, "top")
		held.Cancel()
		testkit.Result[string](t, deep)
		testkit.Result[string](t, top)
		assert.Equal(t, []string{"deep", "deep", "deep", "top"}, testkit.Lines(t, path))
	})
}

// NEST-7: whatever ends a job reaches those below it.
func TestTheEndOfAJobPassesDown(t *testing.T) {
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		pool, _ := openAllowing(t, command)
		job, below := family(testkit.Context(t), t, pool)
		job.Cancel()
		_ = testkit.Failure(t, job, wproto.Cancelled)
		requireGone(t, below)

		ctx, cancel := context.WithCancel(testkit.Context(t))
		job, below = family(ctx, t, pool)
		cancel()
		_ = testkit.Failure(t, job, wproto.Cancelled)
		requireGone(t, below)

		job, below = family(testkit.Context(t), t, pool)
		kill(t, job.PID())
		_ = testkit.Failure(t, job, wproto.Crashed)
		requireGone(t, below)
		assert.Equal(t, "1", echo(t, pool, "1"))
	})
}

// NEST-7: a nested job has what is left of its parent's time.
func TestDeadlinesPassDown(t *testing.T) {
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		pool, _ := openAllowing(t, command)
		seen := testkit.Result[struct{ Timeout float64 }](t, submit(t, pool, "delegate", within(2, "context", []int{}), wproto.WithTimeout(time.Hour)))
		assert.InDelta(t, time.Hour.Milliseconds(), seen.Timeout, float64(testkit.Patience.Milliseconds()))

		job := submit(t, pool, "delegate", within(1, "sleep", []int{testkit.Forever}), wproto.WithTimeout(100*time.Millisecond))
		_ = testkit.Failure(t, job, wproto.TimedOut)
		awaitStats(t, pool, func(s spawner.Stats) bool { return s.Running+s.Queued == 0 })
		assert.Equal(t, "1", echo(t, pool, "1"))
	})
}

func TestANestedJobsErrorFailsItsParent(t *testing.T) {
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		pool, _ := openAllowing(t, command)
		for status, params := range map[wproto.Status][]any{
			wproto.Crashed: {"exit", []int{3}},
			wproto.Failed:  {wproto.RunCommand, script("exit 3")},
		} {
			e := testkit.Failure(t, testkit.Submit(t, pool, "delegate", params...), wproto.Failed)
			assert.Equal(t, protocol.CodeHandler, e.Code)
			require.NotNil(t, e.Cause)
			assert.Equal(t, status, e.Cause.Status())
			assert.Equal(t, new(3), e.Cause.ExitCode)
		}
	})
}

func openAllowing(t *testing.T, command []string) (*spawner.Pool, *testkit.Log) {
	t.Helper()
	return open(t, spawner.Config{Command: command, AllowCommands: true})
}

// CMD-2: a worker that is reached only through its stdio may be on another machine.
func TestOnlyAnAllowedWorkerOnPrivatePipesRunsCommands(t *testing.T) {
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		path := filepath.Join(t.TempDir(), "made")
		touch := wproto.Command{Args: []string{"touch", path}}
		near, _ := openAllowing(t, command)
		far, _ := openAllowing(t, testkit.StdioOnly(command))
		usual, _ := open(t, spawner.Config{Command: command, Pools: map[string]wproto.Runner{"near": near}})
		for _, job := range []*wproto.Job{
			testkit.Submit(t, far, "delegate", wproto.RunCommand, touch),
			testkit.Submit(t, usual, "delegate", wproto.RunCommand, touch),
			testkit.Submit(t, usual, "delegate", wproto.RunCommand, touch, "near"),
		} {
			assert.ErrorIs(t, rootCause(testkit.Failure(t, job, wproto.Failed)), wproto.ErrRejected)
		}
		assert.NoFileExists(t, path)

		testkit.Call[any](t, near, "delegate", wproto.RunCommand, touch)
		assert.FileExists(t, path)
	})
}

// CMD-2: nor can such a worker name a file for output.
func TestAWorkerOnStdioNamesNoOutputFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "made")
	pool, _ := openAllowing(t, testkit.Shell(`
		read -r hello; id=${hello#*\"id\":}
		echo '{"jsonrpc":"2.0","id":'${id%%[,\}]*}',"result":{"protocol":1,"capabilities":["nested"]}}'
		read -r job || exit; id=${job#*\"id\":}; id=${id%%[,\}]*}
		echo '{"jsonrpc":"2.0","id":1,"method":"pid","meta":{"parent":'$id',"output_file":"'$1'"}}'
		read -r reply
		echo '{"jsonrpc":"2.0","id":'$id',"result":'"$reply"'}'
		cat >/dev/null`, path))
	reply := testkit.Call[struct{ Error wproto.Error }](t, pool, "ask")
	assert.Equal(t, protocol.CodeUnavailable, reply.Error.Code)
	assert.NoFileExists(t, path)
}

func TestShutdownLetsNestedJobsFinish(t *testing.T) {
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		pool, _ := openOne(t, command)
		gate := filepath.Join(t.TempDir(), "gate")
		launch(t, pool, script(`until test -e "$1"; do sleep 0.01; done`, gate))
		job := testkit.Submit(t, pool, "delegate", within(2, "subtract", []int{3, 1})...)
		ended := make(chan error)
		go func() { ended <- pool.Shutdown(testkit.Context(t)) }()
		awaitStats(t, pool, func(s spawner.Stats) bool { return s.Err != nil })
		require.NoError(t, os.WriteFile(gate, nil, 0o600))
		assert.Equal(t, 2, testkit.Result[int](t, job))
		assert.NoError(t, <-ended)
	})
}

func TestDrainLetsOnlyRunningJobsAndTheirChildrenGoOn(t *testing.T) {
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		other, _ := openOne(t, command)
		pool, _ := open(t, spawner.Config{Command: command, Pools: map[string]wproto.Runner{"other": other}})
		running, waiting := testkit.Occupy(t.Context(), t, pool), newLedger(t)
		waiting.add(t, pool, 5)
		pool.Drain()
		for _, job := range waiting.jobs {
			assert.ErrorIs(t, testkit.Failure(t, job, wproto.Rejected), wproto.ErrClosed)
		}
		for _, name := range []string{"", "other"} {
			_, err := wproto.Submit(t.Context(), pool, "pid", nil, wproto.OnPool(name))
			assert.ErrorIs(t, err, wproto.ErrClosed)
		}
		assert.Equal(t, wproto.Running, running.Status())
		assert.Empty(t, testkit.Lines(t, waiting.path))

		other.Drain()
		parents, _ := open(t, spawner.Config{Command: command, Pools: map[string]wproto.Runner{"other": other}})
		assert.Equal(t, 2, testkit.Call[int](t, parents, "delegate", "subtract", []int{3, 1}, "other"))
	})
}

func TestNestedStreamsAndOutputReachTheParent(t *testing.T) {
	pool, _ := open(t, spawner.Config{Command: []string{os.Args[0], "nesting"}, AllowCommands: true, Env: []string{"GORACE=atexit_sleep_ms=0"}})
	assert.Equal(t, 10_000, testkit.Call[int](t, pool, "tally", 10_000), "more items than one credit holds")
	assert.Equal(t, "hi\n", testkit.Call[string](t, pool, "capture", "echo hi"))
}

func init() {
	stockServers["nesting"] = func() {
		w := worker.New()
		worker.HandleStream(w, "ones", func(_ context.Context, p struct{ N int }, send func(int) error) (err error) {
			for i := 0; i < p.N && err == nil; i++ {
				err = send(1)
			}
			return err
		})
		worker.Handle(w, "tally", func(ctx context.Context, p struct{ N int }) (sum int, _ error) {
			for item, err := range wproto.Stream[int](ctx, worker.Host(ctx), "ones", p) {
				if sum += item; err != nil {
					return 0, err
				}
			}
			return sum, nil
		})
		worker.Handle(w, "capture", func(ctx context.Context, p struct{ Code string }) (string, error) {
			var stdout bytes.Buffer
			_, err := wproto.Call[any](ctx, worker.Host(ctx), wproto.RunCommand, script(p.Code), wproto.WithOutput(&stdout, io.Discard))
			return stdout.String(), err
		})
		w.Main()
	}
}
