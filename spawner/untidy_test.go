package spawner_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/protocol"
	worker "github.com/wproto/wproto/sdk/go"
	"github.com/wproto/wproto/spawner"
)

func init() {
	stockServers["untidy"] = func() {
		w := worker.New()
		var inherited []byte
		w.OnStart = func(args wproto.Payload) (err error) {
			if args.String() == `"Goexit"` {
				runtime.Goexit()
			}
			inherited, err = exec.Command("sh", "-c", "for fd in 3 4 5 6; do test -e /proc/$$/fd/$fd && echo $fd; done; true").Output()
			return err
		}
		handle := func(name string, f func(context.Context) (any, error)) {
			worker.Handle(w, name, func(ctx context.Context, _ struct{}) (any, error) { return f(ctx) })
		}
		handle("state", func(context.Context) (any, error) {
			dir, _ := os.Getwd()
			_, err := fmt.Println("printed")
			return fmt.Sprint(dir, os.Stdout.Name(), strings.Fields(string(inherited))), err
		})
		handle("meddle", func(context.Context) (_ any, err error) {
			os.Stdout, err = os.Open(os.DevNull)
			return nil, errors.Join(err, os.Chdir("/"))
		})
		handle("close", func(context.Context) (any, error) { return nil, os.Stdout.Close() })
		handle("Goexit", func(context.Context) (any, error) { runtime.Goexit(); return nil, nil })
		handle("hoard", func(context.Context) (_ any, err error) {
			for i := 0; i < 1100 && err == nil; i++ {
				_, err = syscall.Open(os.DevNull, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
			}
			return nil, err
		})
		handle("join", func(context.Context) (any, error) {
			return nil, errors.Join(&fs.PathError{Op: "open", Path: "a", Err: syscall.ENOENT}, errors.New("and another"))
		})
		handle("panic", func(context.Context) (any, error) { panic(fmt.Errorf("wrapped: %w", syscall.ENOSPC)) })
		handle("fatal", func(ctx context.Context) (any, error) {
			for range 100 {
				go func() { select {} }()
			}
			go func() { panic("the real cause") }()
			<-ctx.Done()
			return nil, nil
		})
		handle("deep", func(ctx context.Context) (any, error) {
			deep := [][][][]int{{{{1}}}}
			worker.Logger(ctx).Warn("said", "deep", deep, "fits", deep[0][0])
			return nil, &worker.Error{Err: errors.New("failed"), Details: deep}
		})
		handle("error", func(context.Context) (any, error) { return map[string]any{"rows": []any{errors.New("lost")}}, nil })
		w.Main()
	}
}

func openUntidy(t *testing.T) (*spawner.Pool, *testkit.Log) {
	t.Helper()
	t.Parallel()
	return open(t, spawner.Config{
		Command: []string{os.Args[0], "untidy"}, Env: []string{"GORACE=atexit_sleep_ms=0", "GOTRACEBACK=all"}, Limits: protocol.Limits{Depth: 3},
	})
}

func TestNoGoJobHarmsTheNext(t *testing.T) {
	pool, _ := openUntidy(t)
	first := testkit.Submit(t, pool, "state")
	tidy := testkit.Result[string](t, first)
	assert.True(t, strings.HasSuffix(tidy, "[]"), "a child of the start-up code has the wire: %s", tidy)
	for _, method := range []string{"meddle", "hoard"} {
		testkit.Call[any](t, pool, method)
		next := testkit.Submit(t, pool, "state")
		assert.Equal(t, tidy, testkit.Result[string](t, next), method)
		assert.Equal(t, first.PID(), next.PID(), method)
	}
	testkit.Call[any](t, pool, "close")
	assert.Equal(t, tidy, testkit.Call[string](t, pool, "state"))
	assert.ErrorContains(t, testkit.Failure(t, testkit.Submit(t, pool, "Goexit"), wproto.Failed), "Goexit")
	assert.Equal(t, tidy, testkit.Call[string](t, pool, "state"))
	assert.Zero(t, pool.Stats().Crashed)
	assert.ErrorContains(t, pool.Reload(testkit.Context(t), spawner.Config{Args: "Goexit"}), "Goexit")
}

func TestAGoJobsOutcomeHasTheRealCause(t *testing.T) {
	pool, log := openUntidy(t)
	failure := func(method string) *wproto.Error {
		return testkit.Failure(t, testkit.Submit(t, pool, method), wproto.Failed)
	}
	joined := failure("join")
	assert.ErrorContains(t, joined, "and another")
	require.NotNil(t, joined.Cause)
	assert.Equal(t, "*fs.PathError", joined.Cause.Type)
	assert.Equal(t, "syscall.Errno", rootCause(failure("panic")).Type)
	assert.Regexp(t, `rows\.0.*errors\.errorString`, failure("error").Message)
	assert.ErrorContains(t, failure("deep"), "depth limit of 3")
	assert.Regexp(t, `deep=\(it nests deeper.* fits=\[\[1\]\]`, log.Await(t, "said"))
	assert.Contains(t, testkit.Failure(t, testkit.Submit(t, pool, "fatal"), wproto.Crashed).Stderr, "panic: the real cause")
}

func TestALogRecordThatNestsTooDeepFailsNoJob(t *testing.T) {
	pool, log := open(t, spawner.Config{Command: puppet(`"result":{"protocol":1,"capabilities":["log"]}`), Limits: protocol.Limits{Depth: 1}})
	record := `{"jsonrpc":"2.0","method":"rpc.log","params":{"id":ID,"level":"warn","message":"m","fields":{"a":[]}}}` + "\n"
	assert.Equal(t, 2, testkit.Call[int](t, pool, "say", record+replyID))
	log.Await(t, "log record nests deeper")
}

func TestAWorkerThatLeavesBetweenJobsCostsTheNextNothing(t *testing.T) {
	pool, _ := open(t, spawner.Config{Command: puppet(withTickets), Workers: 2})
	for range 10 {
		jobs := []*wproto.Job{testkit.Submit(t, pool, "exit", replyID), testkit.Submit(t, pool, "exit", replyID), testkit.Submit(t, pool, "exit", replyID)}
		for _, job := range jobs {
			testkit.Result[int](t, job)
		}
	}
	assert.Zero(t, pool.Stats().Crashed)
}
