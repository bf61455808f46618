package chaos

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
)

func (c *card) status() wproto.Status { return wproto.Outcome{Error: c.err}.Status() }

// checkCounts requires that the pool has counted the same outcomes as its callers got.
func (tr *trial) checkCounts() {
	got := map[wproto.Status]uint64{}
	for i := range tr.deck {
		if c := &tr.deck[i]; c.isJob() {
			got[c.status()]++
		}
	}
	stats := tr.pool.Stats()
	maps.DeleteFunc(stats.Outcomes, func(_ wproto.Status, n uint64) bool { return n == 0 })
	assert.Equal(tr.t, got, stats.Outcomes)
	assert.Zero(tr.t, stats.Queued+stats.Running)
}

// start is where a job began, and is zero if it did not. The two pids differ for a job in a fork.
type start struct{ worker, process int }

// audit holds each outcome against the ledger, in which the jobs have recorded their own starts.
func (tr *trial) audit() {
	starts, pids := make([]start, len(tr.deck)), map[int]bool{}
	for _, line := range testkit.Lines(tr.t, filepath.Join(tr.dir, "ledger")) {
		var id int
		var at start
		_, err := fmt.Sscan(line, &id, &at.worker, &at.process)
		require.NoError(tr.t, err)
		if starts[id].worker != 0 {
			tr.fault("job %d started twice, in %+v and %+v", id, starts[id], at)
		}
		starts[id], pids[at.worker], pids[at.process] = at, true, true
	}
	for pid := range pids { // an orphan is no longer a descendant, so the levels would miss it
		if dir, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid)); dir == tr.dir {
			tr.fault("process %d outlived its pool", pid)
		}
	}
	for id, at := range starts {
		c := &tr.deck[id]
		if !c.isJob() {
			continue
		}
		tr.seen.add(string(c.status()), 1)
		if problem := tr.judge(id, c, at); problem != "" {
			tr.fault("job %d (%s, %d ms, started in %+v) %s: %s, %#v", id, c.kind, c.ms, at, problem, c.status(), c.err)
		}
	}
	assert.Zero(tr.t, tr.faults.Load(), "faults")
}

// judge says what is wrong with a job's outcome, if anything.
func (tr *trial) judge(id int, c *card, at start) string {
	e, pid := c.err, at.worker
	switch n := atomic.LoadInt32(&c.outcomes); {
	case n != 1:
		return fmt.Sprintf("had %d outcomes", n)
	case e == nil && (pid == 0 || at != c.at):
		return "completed where it did not start"
	case e == nil && (c.ms == testkit.Forever || c.kind == fail || c.kind == exit || c.kind == hang):
		return "cannot have completed"
	case e == nil:
		if c.kind == flood {
			tr.seen.add("flooded", 1)
		}
		return ""
	case pid != 0 && (!c.accepted || e.NotStarted || e.Is(wproto.ErrRejected) || c.kind == unknownMethod || c.kind == badParams):
		return "started, though it was reported as not started"
	case pid != 0 && e.Is(wproto.ErrCrashed) && e.PID != pid && e.PID != at.process:
		return "was blamed on the death of another process"
	}
	cause := tr.cause(id, c, pid != 0)
	if cause == "" {
		return "ended so through nothing that was done to it"
	}
	tr.seen.add(cause, 1)
	return ""
}

// cause names what the test did that explains a job's error, or returns "". No job is excused as the neighbour of one
// that had to be killed: each ends well within the bound for which such a kill waits.
func (tr *trial) cause(id int, c *card, started bool) string {
	e, status := c.err, c.status()
	ownStop := status == wproto.Cancelled && c.cancelled ||
		status == wproto.TimedOut && (c.hasRunLimit() || c.kind == queueLimit && e.NotStarted)
	switch {
	case ownStop && c.kind == endContext:
		return "stopped by its context"
	case ownStop && c.kind == hang && started:
		return "stopped by force"
	case ownStop && e.NotStarted:
		return string(status) + " while waiting"
	case ownStop:
		return string(status) + " while running"
	case e.Is(wproto.ErrMethodNotFound) && c.kind == unknownMethod, e.Is(wproto.ErrInvalidParams) && c.kind == badParams:
		return string(c.kind)
	case status == wproto.Failed && c.kind == fail && started && e.Message == fmt.Sprintf("job %d failed", id):
		return "failed in its handler"
	case e.Is(wproto.ErrQueueFull) && c.kind == noWait:
		return "queue full"
	case tr.killedUnder(e):
		return string(status) + " by a kill"
	case status == wproto.Crashed && c.signalled && e.Signal == "SIGHUP":
		return "crashed by its signal"
	case status == wproto.Crashed && c.kind == exit && started:
		return "crashed by its exit"
	}
	return ""
}

// killedUnder reports whether a job crashed, or was turned away as next to start, because the test killed a worker.
func (tr *trial) killedUnder(err error) bool {
	e, ok := errors.AsType[*wproto.Error](err)
	if !ok {
		return false
	}
	_, killed := tr.killed.Load(e.PID)
	return killed && e.Signal == "SIGKILL" && (e.Is(wproto.ErrCrashed) || e.Is(wproto.ErrNoWorker))
}
