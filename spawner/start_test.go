package spawner_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
)

func TestAFailedStartSaysWhy(t *testing.T) {
	broken := filepath.Join(t.TempDir(), "broken.php")
	require.NoError(t, os.WriteFile(broken, []byte("<?php fn ("), 0o600))
	fail := map[string]string{"fail": "no database"}
	for name, c := range map[string]struct {
		cfg  spawner.Config
		want []string
	}{
		"missing script": {spawner.Config{Command: []string{"php", "absent.php"}}, []string{"status 1", "Could not open input file"}},
		"syntax error":   {spawner.Config{Command: []string{"php", "-d", "display_errors=1", broken}}, []string{"status 255", "Parse error"}},
		"true":           {spawner.Config{Command: []string{"true"}}, []string{"exited with status 0"}},
		"cat":            {spawner.Config{Command: []string{"cat"}}, []string{"echoes its input"}},
		"signal":         {spawner.Config{Command: testkit.Shell("printf oh; kill -KILL $$")}, []string{"SIGKILL", "printed:\noh"}},
		"silence":        {spawner.Config{Command: []string{"sleep", "600"}, StartTimeout: shortGrace}, []string{"start-up limit", "100ms"}},
		"php hook":       {spawner.Config{Command: testkit.PHP(t), Args: fail}, []string{"no database", "status 78"}},
		"go hook":        {spawner.Config{Command: testkit.Go(t, 1), Args: fail}, []string{"no database", "status 78"}},
		"other version":  {spawner.Config{Command: puppet(`"result":{"protocol":2}`)}, []string{"not for protocol 1"}},
		"version error":  {spawner.Config{Command: puppet(`"error":{"code":-32042,"message":"too old"}`)}, []string{"too old"}},
		"unreadable":     {spawner.Config{Command: puppet(`"result":{`)}, []string{"unreadable"}},
	} {
		t.Run(name, func(t *testing.T) {
			c.cfg.Workers, c.cfg.Logger = 2, hclog.NewNullLogger()
			_, err := spawner.NewPool(testkit.Context(t), c.cfg)
			require.ErrorIs(t, err, wproto.ErrNoWorker)
			for _, want := range c.want {
				assert.ErrorContains(t, err, want)
			}
		})
	}
}

func TestABadConfigIsRefused(t *testing.T) {
	for want, cfg := range map[string]spawner.Config{
		"no-such-program":                    {Command: []string{"no-such-program"}},
		"working directory":                  {Command: app(), Dir: "testdata/app.php"},
		"Timeout is negative":                {Command: app(), Timeout: -1},
		"Jobs is negative":                   {Command: app(), Recycle: spawner.Recycle{Jobs: -1}},
		"NAME=value":                         {Command: app(), Env: []string{"HOME"}},
		"cannot be given start-up arguments": {Command: puppet(plain), Args: 1},
		"no JSON form":                       {Command: app(), Args: make(chan int)},
	} {
		_, err := spawner.NewPool(testkit.Context(t), cfg)
		assert.ErrorContains(t, err, want)
	}
}

func TestEndingTheContextAbortsAStart(t *testing.T) {
	begun := testkit.NewFIFO(t)
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() {
		_, err := spawner.NewPool(ctx, spawner.Config{Workers: 1, Command: testkit.Shell(`echo $$ >"$1"; exec sleep 600`, begun.Path)})
		result <- err
	}()
	pid, err := strconv.Atoi(begun.Next(t))
	cancel()
	require.NoError(t, err)
	require.ErrorIs(t, <-result, context.Canceled)
	requireGone(t, pid)
}

func TestThePoolOutlivesTheContextOfItsStart(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	pool, err := spawner.NewPool(ctx, spawner.Config{Command: testkit.PHP(t), Workers: 1})
	cancel()
	require.NoError(t, err)
	defer pool.Close()
	assert.Equal(t, "1", echo(t, pool, "1"))
}

// SPAWN-1
func TestTheCommandIsAnArgumentVector(t *testing.T) {
	args := []string{"two words", "$HOME", "*", "; exit 1", ""}
	pool, _ := openOne(t, append(app(), args...))
	assert.Equal(t, args, testkit.Call[[]string](t, pool, "argv"))
}

// SPAWN-2
func TestAWorkerLeadsItsOwnGroup(t *testing.T) {
	pool, _ := openOne(t, testkit.PHP(t))
	pid := testkit.Call[int](t, pool, "pid")
	group, err := syscall.Getpgid(pid)
	require.NoError(t, err)
	assert.Equal(t, pid, group)
}

func TestDirAndEnvReachTheWorker(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "run"), []byte("#!/bin/sh\nexec \"$@\"\n"), 0o700))
	t.Setenv("KEPT", "host")
	t.Setenv("REPLACED", "host")
	pool, _ := open(t, spawner.Config{Command: append([]string{"./run"}, app()...), Dir: dir, Env: []string{"REPLACED=pool", "ADDED=a=b"}})
	assert.Equal(t, []string{dir, "host", "pool", "a=b"}, testkit.Call[[]string](t, pool, "place", "KEPT", "REPLACED", "ADDED"))
}

func TestArgsAndMethodsCrossInTheHandshake(t *testing.T) {
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		pool, _ := open(t, spawner.Config{Command: command, Args: map[string]any{"dsn": "x", "n": []int{1}}})
		assert.JSONEq(t, `{"dsn":"x","n":[1]}`, testkit.Call[wproto.Payload](t, pool, "args").String())
		i := slices.IndexFunc(pool.Methods(), func(m protocol.Method) bool { return m.Name == "subtract" })
		require.GreaterOrEqual(t, i, 0)
		assert.Equal(t, []protocol.Param{
			{Name: "minuend", Type: "int", Required: true}, {Name: "subtrahend", Type: "int", Required: true},
		}, pool.Methods()[i].Params)
	})
}

// SPAWN-2
func TestStoppingReachesAWorkerBehindAWrapper(t *testing.T) {
	for name, script := range map[string]string{
		"shell": `"$@"; exit $?`,
		"relay": `exec 3<&- 4<&- 5>&-; cat | "$@" | cat`,
	} {
		t.Run(name, func(t *testing.T) {
			pool, _ := open(t, spawner.Config{Command: testkit.Shell(script, app()...), Grace: shortGrace})
			pid := testkit.Call[int](t, pool, "pid")
			job := stubborn(t, pool)
			assert.Equal(t, pid, job.PID())
			require.NoError(t, pool.Close())
			_ = testkit.Failure(t, job, wproto.Cancelled)
			requireGone(t, pid)
		})
	}
}

func TestReusedDescriptorsAreLeftAlone(t *testing.T) {
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		other := filepath.Join(t.TempDir(), "other")
		pool, _ := open(t, spawner.Config{
			Command: testkit.Shell(`exec "$@" 3</dev/zero 4</dev/zero 5>"$OTHER"`, command...), Env: []string{"OTHER=" + other},
		})
		assert.Equal(t, "1", echo(t, pool, "1"))
		written, err := os.ReadFile(other)
		require.NoError(t, err)
		assert.Empty(t, written)
	})
}

func TestAStartUpErrorTellsItsTypePlaceAndTrace(t *testing.T) {
	_, err := spawner.NewPool(testkit.Context(t), spawner.Config{
		Command: testkit.PHP(t), Workers: 1, Args: map[string]string{"fail": "no database"}, Logger: hclog.NewNullLogger(),
	})
	require.Error(t, err)
	assert.Regexp(t, `(?s)no database.*type \S*Exception.*at \S+worker.php:\d+.*trace:\n#0 `, err.Error())
}

func TestAWorkerTakesFewDescriptorsAndRunningOutNamesTheLimit(t *testing.T) {
	t.Parallel()
	if host := asHost(t, `ulimit -n 64; exec "$@"`); host != nil {
		requirePasses(t, host)
		return
	}
	pool, _ := open(t, spawner.Config{Command: testkit.PHP(t)})
	count := func() int {
		fds, err := os.ReadDir("/dev/fd")
		require.NoError(t, err)
		return len(fds)
	}
	one := count()
	require.NoError(t, pool.Resize(2))
	awaitWorkers(t, pool, 2)
	assert.LessOrEqual(t, count()-one, 11)
	_, err := spawner.NewPool(testkit.Context(t), spawner.Config{Command: testkit.PHP(t), Workers: 10, Logger: hclog.NewNullLogger()})
	assert.ErrorContains(t, err, "limit of 64 open files")
}

func TestCommandsWaitForRoomWhileOthersRun(t *testing.T) {
	t.Parallel()
	if host := asHost(t, `ulimit -n 48; exec "$@"`); host != nil {
		requirePasses(t, host)
		return
	}
	pool, _ := open(t, spawner.Config{Workers: 30})
	var jobs []*wproto.Job
	for range 300 {
		jobs = append(jobs, launch(t, pool, script("exit")))
	}
	for _, job := range jobs {
		testkit.Result[any](t, job)
	}
}
