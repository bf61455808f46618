package spawner_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
)

// TKT-1: the puppet exits unless each job's ticket is there when the job is.
func TestATicketComesBeforeItsJob(t *testing.T) {
	pool, _ := openOne(t, puppet(withTickets))
	for id := 2; id < 200; id++ {
		require.Equal(t, id, testkit.Call[int](t, pool, "say", replyID))
	}
}

// stall has a worker take quick jobs, so that more are sent ahead, and then one that does not end. It returns that job
// once it runs, with the jobs behind it, each of which echoes a different text that ends in padding.
func stall(t *testing.T, pool *spawner.Pool, padding string) (slow *wproto.Job, behind []*wproto.Job) {
	t.Helper()
	gate, begun := testkit.Occupy(t.Context(), t, pool), testkit.NewFIFO(t)
	for range 100 {
		testkit.Submit(t, pool, "pid")
	}
	slow = testkit.Submit(t, pool, "record", begun.Path, "begun", testkit.Forever)
	for i := range 40 {
		behind = append(behind, testkit.Submit(t, pool, "echo", fmt.Sprint(slow.ID(), "-", i, padding)))
	}
	gate.Cancel()
	begun.Next(t)
	return slow, behind
}

// takeBack stalls a pool's only worker until jobs have been taken back from it, and returns the wire. How far the host
// sends ahead depends on the worker's pace, so that can take more than one try.
func takeBack(t *testing.T, command []string, padding string) []traced {
	t.Helper()
	pool, log := openTraced(t, command)
	for ctx := testkit.Context(t); len(log.Find(`"code":-32040`)) == 0; {
		require.NoError(t, ctx.Err(), "nothing was sent ahead")
		slow, behind := stall(t, pool, padding)
		slow.Cancel()
		_ = testkit.Failure(t, slow, wproto.Cancelled)
		for i, job := range behind {
			require.Equal(t, fmt.Sprint(slow.ID(), "-", i, padding), testkit.Result[string](t, job))
		}
	}
	assert.Len(t, log.Find("worker started"), 1, "each cancel got through")
	return traceOf(t, pool, log)
}

// TKT-7, JOB-9
func TestAWorkerGetsNoJobUntilThoseTakenBackAreAnswered(t *testing.T) {
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		var lastID, answered uint64
		ids := map[string]uint64{} // of each echo job, when it was last sent
		refusing := false
		for _, m := range takeBack(t, command, "") {
			switch {
			case m.Reply:
				answered = m.ID.Int()
				refusing = refusing || m.Error != nil && m.Error.Code == protocol.CodeNotStarted
			case !m.ID.IsZero():
				require.Equal(t, lastID+1, m.ID.Int())
				require.False(t, refusing && answered < lastID, "sent amid the answers that were owed")
				if m.Method == "echo" {
					require.LessOrEqual(t, ids[m.Payload.String()], answered, "sent again before it was answered")
					ids[m.Payload.String()] = m.ID.Int()
				}
				lastID, refusing = m.ID.Int(), false
			}
		}
	})
}

// TKT-8
func TestWhatIsSentAheadFitsThePipe(t *testing.T) {
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		sizes, unanswered := map[wire.ID]int{}, 0
		for _, m := range takeBack(t, command, strings.Repeat("x", 3500)) {
			if m.Reply {
				unanswered -= sizes[m.ID]
			} else if !m.ID.IsZero() {
				sizes[m.ID], unanswered = m.size, unanswered+m.size
			}
			require.Less(t, unanswered, 64<<10)
		}
	})
}

func TestAnEndlessJobStrandsNoOther(t *testing.T) {
	testkit.EachWire(t, func(t *testing.T, command []string) {
		pool, _ := open(t, spawner.Config{Command: command, Workers: 2})
		quick := newLedger(t)
		quick.add(t, pool, 150)
		endless := testkit.Submit(t, pool, "sleep", testkit.Forever)
		quick.add(t, pool, 150)
		quick.requireEachRanOnce(t)
		assert.Equal(t, wproto.Running, endless.Status())
	})
}

// OUT-1
func TestRefusedJobsSpareTheirNeighbours(t *testing.T) {
	test := func(t *testing.T, command []string) {
		pool, log := openOne(t, command)
		neighbours := newLedger(t)
		var refused []*wproto.Job
		for range 50 {
			neighbours.add(t, pool, 2)
			refused = append(refused, testkit.Submit(t, pool, "absent"), testkit.Submit(t, pool, "subtract", "one"),
				testkit.Submit(t, pool, "subtract", json.RawMessage(`{"\u0000":1}`), 1)) // PHP cannot parse this
		}
		for _, job := range refused {
			_ = testkit.Failure(t, job, wproto.Failed)
		}
		neighbours.requireEachRanOnce(t)
		assert.Len(t, log.Find("worker started"), 1)
	}
	testkit.EachWorker(t, test)
	t.Run("concurrent", func(t *testing.T) { test(t, testkit.Go(t, 4)) })
}

// OUT-1
func TestNoJobIsLostOrRepeatedUnderCancelsAndDeaths(t *testing.T) {
	test := func(t *testing.T, command []string) {
		pool, _ := open(t, spawner.Config{Command: command, Workers: 2, Queue: 64})
		jobs, random := newLedger(t), rand.New(rand.NewPCG(1, 2))
		for i := range 1000 {
			jobs.add(t, pool, 1)
			switch n := random.IntN(200); {
			case n == 0:
				testkit.Submit(t, pool, "exit", 1)
			case n == 1:
				testkit.Submit(t, pool, "spoil")
			case n < 20:
				jobs.jobs[max(i-random.IntN(80), 0)].Cancel()
			}
		}
		require.NoError(t, pool.Shutdown(testkit.Context(t)))
		runs := map[string]int{}
		for _, line := range testkit.Lines(t, jobs.path) {
			runs[line]++
		}
		for i, job := range jobs.jobs {
			outcome, done := job.Outcome()
			require.True(t, done)
			switch e, ran := outcome.Error, runs[strconv.Itoa(i)]; {
			case e == nil:
				require.Equal(t, 1, ran)
			case e.NotStarted || e.Status() == wproto.Rejected:
				require.Zero(t, ran, e)
			default:
				require.LessOrEqual(t, ran, 1, e)
			}
		}
	}
	testkit.EachWorker(t, test)
	t.Run("concurrent", func(t *testing.T) { test(t, testkit.Go(t, 4)) })
}
