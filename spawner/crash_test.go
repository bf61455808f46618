package spawner_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner"
)

// OUT-1
func TestAKilledWorkerCrashesOnlyItsRunningJob(t *testing.T) {
	testkit.EachWire(t, func(t *testing.T, command []string) {
		pool, _ := open(t, spawner.Config{Command: command, Workers: 2})
		victim, bystander := testkit.Occupy(t.Context(), t, pool), testkit.Occupy(t.Context(), t, pool)
		waiting := newLedger(t)
		waiting.add(t, pool, 10)
		require.NoError(t, syscall.Kill(victim.PID(), syscall.SIGKILL))

		e := testkit.Failure(t, victim, wproto.Crashed)
		assert.Equal(t, "SIGKILL", e.Signal)
		assert.Contains(t, e.Message, "SIGKILL")
		assert.Equal(t, victim.PID(), e.PID)
		assert.Nil(t, e.ExitCode)
		waiting.requireEachRanOnce(t)
		assert.Equal(t, wproto.Running, bystander.Status())
	})
}

func TestEveryJobOnAConcurrentWorkerCrashesWithIt(t *testing.T) {
	pool, _ := openOne(t, testkit.Go(t, 2))
	first, second := testkit.Occupy(t.Context(), t, pool), testkit.Occupy(t.Context(), t, pool)
	third := testkit.Submit(t, pool, "pid")
	require.NoError(t, syscall.Kill(first.PID(), syscall.SIGKILL))
	_ = testkit.Failure(t, first, wproto.Crashed)
	_ = testkit.Failure(t, second, wproto.Crashed)
	assert.NotEqual(t, first.PID(), testkit.Result[int](t, third))
}

func TestAReplyThatADeathCutShortIsACrash(t *testing.T) {
	pool, _ := openOne(t, puppet(core))
	job := testkit.Submit(t, pool, "die", strings.TrimSuffix(replyID, "}\n"))
	assert.Equal(t, "SIGKILL", testkit.Failure(t, job, wproto.Crashed).Signal)
}

func TestACleanExitInAJobIsACrashWithTheEndOfStderr(t *testing.T) {
	pool, _ := openOne(t, puppet(core))
	e := testkit.Failure(t, testkit.Submit(t, pool, "exit"), wproto.Crashed)
	assert.Equal(t, new(0), e.ExitCode)
	assert.Equal(t, "last words", e.Stderr)
}

// SPAWN-4
func TestADescendantThatHoldsThePipesDoesNotHideADeath(t *testing.T) {
	child := testkit.NewFIFO(t)
	pool, _ := open(t, spawner.Config{
		Command: testkit.Shell(`sleep 600 & echo $! >"$CHILD"; exec "$@"`, testkit.Go(t, 1)...), Env: []string{"CHILD=" + child.Path},
		Grace: time.Hour,
	})
	pid, err := strconv.Atoi(child.Next(t))
	require.NoError(t, err)
	assert.Equal(t, new(3), testkit.Failure(t, testkit.Submit(t, pool, "exit", 3), wproto.Crashed).ExitCode)
	requireGone(t, pid)
}

// OUT-1
func TestAJobSentToADyingWorkerMovesOnlyWithTickets(t *testing.T) {
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		sendAndKill := func(command []string) *ledger {
			pool, _ := openOne(t, command)
			pid, jobs := testkit.Call[int](t, pool, "pid"), newLedger(t)
			freeze(t, pid)
			jobs.add(t, pool, 1)
			require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
			return jobs
		}
		sendAndKill(command).requireEachRanOnce(t)
		without := sendAndKill(testkit.StdioOnly(command))
		_ = testkit.Failure(t, without.jobs[0], wproto.Crashed)
		assert.Empty(t, testkit.Lines(t, without.path))
	})
}

// OUT-1
func TestJobsThatKillTheirWorkersRunOnceAndSpareTheirNeighbours(t *testing.T) {
	testkit.EachWire(t, func(t *testing.T, command []string) {
		pool, log := open(t, spawner.Config{Command: command, Workers: 2})
		neighbours := newLedger(t)
		var killers []*wproto.Job
		for range 4 {
			neighbours.add(t, pool, 50)
			killers = append(killers, testkit.Submit(t, pool, "exit", 3))
		}
		neighbours.add(t, pool, 50)
		for _, job := range killers {
			_ = testkit.Failure(t, job, wproto.Crashed)
		}
		neighbours.requireEachRanOnce(t)
		require.NoError(t, pool.Shutdown(testkit.Context(t)))
		assert.Len(t, log.Find("exited with status 3"), len(killers))
	})
}

// OUT-2
func TestARequestThatKillsItsReaderIsRejectedAfterTwoDeaths(t *testing.T) {
	pool, log := openOne(t, puppet(withTickets))
	poison, next := testkit.Submit(t, pool, "poison"), testkit.Submit(t, pool, "say", replyID)
	e := testkit.Failure(t, poison, wproto.Rejected)
	assert.Contains(t, e.Message, "status 9")
	assert.True(t, e.Permanent)
	assert.Equal(t, 2, testkit.Result[int](t, next))
	require.NoError(t, pool.Close())
	assert.Len(t, log.Find("stderr=poisoned"), 2)
}

// OUT-2
func TestARequestThatPassesTheMemoryLimitWhileItIsReadIsRejected(t *testing.T) {
	t.Parallel()
	pool, _ := open(t, spawner.Config{Command: puppet(withTickets), MemoryLimit: 64 << 20})
	hog, next := testkit.Submit(t, pool, "ponder", replyID, testkit.Forever, 80<<20), testkit.Submit(t, pool, "say", replyID)
	assert.Contains(t, testkit.Failure(t, hog, wproto.Rejected).Message, "memory limit")
	assert.Equal(t, 2, testkit.Result[int](t, next))
}

func TestARequestThatTakesLongerToReadThanWorkersLiveStillRuns(t *testing.T) {
	t.Parallel()
	pool, _ := open(t, spawner.Config{Command: puppet(withTickets), Recycle: spawner.Recycle{Age: briefly}})
	assert.Equal(t, 2, testkit.Call[int](t, pool, "ponder", replyID, (5*briefly).Milliseconds(), 0))
}

func TestNestedJobsAreRejectedWhenNoWorkerCanStartForThem(t *testing.T) {
	t.Parallel()
	flag := filepath.Join(t.TempDir(), "broken")
	pool, _ := openOne(t, testkit.Shell(`test -e "$1" && exit 4; shift; exec "$@"`, append([]string{flag}, testkit.PHP(t)...)...))
	require.NoError(t, os.WriteFile(flag, nil, 0o600))
	e := testkit.Failure(t, testkit.Submit(t, pool, "delegate", "pid"), wproto.Failed)
	assert.ErrorIs(t, rootCause(e), wproto.ErrNoWorker)
	assert.Equal(t, "1", echo(t, pool, "1"))
}

func TestAWorkerThatDiesIdleIsReplacedUnasked(t *testing.T) {
	pool, log := openOne(t, testkit.PHP(t))
	pid := testkit.Call[int](t, pool, "pid")
	require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
	log.AwaitN(t, "worker started", 2)
	assert.Contains(t, log.Await(t, "[warn]"), "SIGKILL")
	assert.NotEqual(t, pid, testkit.Call[int](t, pool, "pid"))
}

func TestThePoolReportsFailingStartsAndRecovers(t *testing.T) {
	flag := filepath.Join(t.TempDir(), "broken")
	pool, log := open(t, spawner.Config{
		Command: testkit.Shell(`test -e "$FLAG" && echo no database && exit 4; exec "$@"`, testkit.Go(t, 1)...), Env: []string{"FLAG=" + flag},
	})
	require.NoError(t, os.WriteFile(flag, nil, 0o600))
	_ = testkit.Failure(t, testkit.Submit(t, pool, "exit", 1), wproto.Crashed)
	_, err := wproto.Call[int](testkit.Context(t), pool, "pid", nil)
	require.ErrorIs(t, err, wproto.ErrNoWorker)
	assert.ErrorContains(t, err, "no database")

	require.NoError(t, os.Remove(flag))
	log.AwaitN(t, "worker started", 2)
	assert.Equal(t, "1", echo(t, pool, "1"))
}

func TestExhaustedMemoryIsReportedInPHPsOwnWords(t *testing.T) {
	pool, _ := openOne(t, app("-d", "memory_limit=16M"))
	hog, next := testkit.Submit(t, pool, "hog"), testkit.Submit(t, pool, "pid")
	e := testkit.Failure(t, hog, wproto.Crashed)
	assert.Contains(t, e.Message, "Allowed memory size of 16777216 bytes exhausted")
	assert.Equal(t, "app.php", filepath.Base(e.File))
	assert.Positive(t, e.Line)
	assert.NotEqual(t, hog.PID(), testkit.Result[int](t, next))
}

// FRAME-6
func TestAnUnreadableReplyFailsTheOnlyRunningJob(t *testing.T) {
	pool, _ := openOne(t, puppet(core))
	for _, c := range [][2]string{
		{`{"jsonrpc":"2.0","id":ID,"result":NaN}`, "unreadable reply"},
		{`{"jsonrpc":"2.0","id":ID}`, "unreadable reply"},
		{`{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"my own words"}}`, "my own words"},
		{`{"jsonrpc":"2.0","id":null,"result":1}`, "unreadable reply"},
	} {
		assert.Contains(t, testkit.Failure(t, testkit.Submit(t, pool, "say", c[0]+"\n"), wproto.Failed).Message, c[1])
	}
	assert.Equal(t, 6, testkit.Call[int](t, pool, "say", replyID), "the same worker goes on")
}

// FRAME-6
func TestAnUnreadableReplyAmongSeveralJobsKillsTheWorker(t *testing.T) {
	pool, _ := openOne(t, puppet(twoSlots))
	for _, job := range []*wproto.Job{testkit.Submit(t, pool, "say"), testkit.Submit(t, pool, "say", `{"jsonrpc":`+"\n")} {
		assert.Contains(t, testkit.Failure(t, job, wproto.Crashed).Message, "protocol violation")
	}
}
