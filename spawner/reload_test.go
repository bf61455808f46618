package spawner_test

import (
	"fmt"
	"os"
	"path/filepath"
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

// OUT-1
func TestReloadLosesNoJob(t *testing.T) {
	t.Parallel()
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		pool, _ := open(t, spawner.Config{Command: command, Workers: 2})
		first := pool.Stats().Generation
		running, jobs := testkit.Occupy(t.Context(), t, pool), newLedger(t)
		for i := range 2 {
			reloaded := make(chan error, 1)
			go func() { reloaded <- pool.Reload(testkit.Context(t), spawner.Config{Args: i}) }()
			for len(reloaded) == 0 {
				jobs.add(t, pool, 20)
				testkit.Result[string](t, jobs.jobs[len(jobs.jobs)-1])
			}
			require.NoError(t, <-reloaded)
			assert.Equal(t, i, testkit.Call[int](t, pool, "args"))
		}
		jobs.requireEachRanOnce(t)
		assert.Equal(t, first+2, pool.Stats().Generation)
		assert.Equal(t, wproto.Running, running.Status())
	})
}

func TestReloadChangesWhatIsSetAndKeepsTheRest(t *testing.T) {
	t.Parallel()
	pool, _ := open(t, spawner.Config{Command: testkit.Go(t, 1), Env: []string{"COLOUR=red"}})
	require.NoError(t, pool.Reload(testkit.Context(t), spawner.Config{Command: app()}))
	assert.Equal(t, "red", testkit.Call[[]string](t, pool, "place", "COLOUR")[1])
	require.NoError(t, pool.Reload(testkit.Context(t), spawner.Config{Env: []string{"COLOUR=blue"}}))
	assert.Equal(t, "blue", testkit.Call[[]string](t, pool, "place", "COLOUR")[1])
	require.NoError(t, pool.Close())
	assert.ErrorIs(t, pool.Reload(testkit.Context(t), spawner.Config{}), wproto.ErrClosed)
}

func TestReloadRefusesASettingThatItCannotChange(t *testing.T) {
	t.Parallel()
	cfg := spawner.Config{
		Command: testkit.Go(t, 1), Workers: 1, StartWorkers: 3, Timeout: time.Minute, Limits: protocol.Limits{Depth: 9},
		OnEvent: func(spawner.Event) {}, Logger: hclog.NewNullLogger(),
	}
	pool, _ := open(t, cfg)
	require.NoError(t, pool.Reload(testkit.Context(t), cfg), "the pool's own settings are no change")
	for name, change := range map[string]spawner.Config{
		"Workers": {Workers: 2}, "Timeout": {Timeout: time.Second}, "Recycle": {Recycle: spawner.Recycle{Jobs: 1}},
		"OnEvent": {OnEvent: func(spawner.Event) { t.Error("called") }}, "Logger": {Logger: hclog.Default()},
	} {
		assert.ErrorContains(t, pool.Reload(testkit.Context(t), change), "cannot change Config."+name)
	}
	assert.Equal(t, 2, pool.Stats().Generation)
}

func TestBrokenNewCodeLeavesThePoolOnTheOld(t *testing.T) {
	t.Parallel()
	pool, _ := openOne(t, testkit.PHP(t))
	pid, generation := testkit.Call[int](t, pool, "pid"), pool.Stats().Generation
	require.ErrorContains(t, pool.Reload(testkit.Context(t), spawner.Config{Args: map[string]string{"fail": "no database"}}), "no database")
	assert.Equal(t, pid, testkit.Call[int](t, pool, "pid"))
	testkit.Call[string](t, pool, "spoil")
	assert.NotEqual(t, pid, testkit.Call[int](t, pool, "pid"))
	assert.Equal(t, generation, pool.Stats().Generation)
	assert.NoError(t, pool.Reload(testkit.Context(t), spawner.Config{}), "the refused arguments are forgotten")
}

func TestReplacementsStayOnTheirReleaseWhenASymlinkMoves(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]func(current string) spawner.Config{
		"dir": func(current string) spawner.Config {
			return spawner.Config{Command: []string{"php", "w.php"}, Dir: current}
		},
		"script": func(current string) spawner.Config {
			return spawner.Config{Command: []string{"php", current + "/w.php"}}
		},
		"relative script": func(current string) spawner.Config {
			return spawner.Config{Command: []string{"php", "current/w.php"}, Dir: filepath.Dir(current)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			current := filepath.Join(root, "current")
			deploy := func(release, code string) {
				require.NoError(t, os.Mkdir(filepath.Join(root, release), 0o700))
				script := fmt.Sprintf(`<?php %s putenv('RELEASE=%s'); require '%s';`, code, release, testkit.Path("spawner/testdata/app.php"))
				require.NoError(t, os.WriteFile(filepath.Join(root, release, "w.php"), []byte(script), 0o600))
				require.NoError(t, os.Symlink(release, current+".new"))
				require.NoError(t, os.Rename(current+".new", current))
			}
			deploy("one", "")
			pool, _ := open(t, config(current))

			deploy("two", "exit(3);")
			require.ErrorIs(t, pool.Reload(testkit.Context(t), spawner.Config{}), wproto.ErrNoWorker)
			job := stubborn(t, pool)
			kill(t, job.PID())
			_ = testkit.Failure(t, job, wproto.Crashed)
			assert.Equal(t, "one", testkit.Call[[]string](t, pool, "place", "RELEASE")[1])

			deploy("three", "")
			require.NoError(t, pool.Reload(testkit.Context(t), spawner.Config{}))
			assert.Equal(t, "three", testkit.Call[[]string](t, pool, "place", "RELEASE")[1])
		})
	}
}

func TestOnlyCodeIsPinnedAndAReleaseThatIsRemovedGivesWay(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	deploy := func(release string) {
		require.NoError(t, os.Mkdir(filepath.Join(root, release), 0o700))
		script := fmt.Sprintf(`<?php putenv('RELEASE=%s'); require '%s';`, release, testkit.Path("spawner/testdata/app.php"))
		for _, name := range []string{"w.php", "config.php", "app.yaml"} {
			require.NoError(t, os.WriteFile(filepath.Join(root, release, name), []byte(script), 0o600))
		}
		require.NoError(t, os.Symlink(release, root+"/next"))
		require.NoError(t, os.Rename(root+"/next", root+"/current"))
	}
	deploy("one")
	require.NoError(t, os.Symlink("current/app.yaml", root+"/app.yaml"))
	require.NoError(t, os.Symlink(testkit.Path("spawner/testdata/named"), root+"/wrapper"))
	args := []string{root + "/app.yaml", root + "/current/config.php", root + "/current"}
	pool, _ := open(t, spawner.Config{
		Command: append([]string{root + "/wrapper", "php", root + "/current/w.php"}, args...), Recycle: spawner.Recycle{Jobs: 1},
	})
	assert.Equal(t, args, testkit.Call[[]string](t, pool, "argv"))
	assert.Equal(t, "wrapper", testkit.Call[[]string](t, pool, "place", "NAME")[1])

	deploy("two")
	require.NoError(t, os.RemoveAll(root+"/one"))
	testkit.Call[int](t, pool, "pid") // its worker may have started before that
	assert.Equal(t, "two", testkit.Call[[]string](t, pool, "place", "RELEASE")[1])
}
