package chaos

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner"
)

const (
	grace     = 100 * time.Millisecond
	roundJobs = 50_000 // the most that a deck holds
	maxTopUps = 8      // the most rounds that are added for the kinds that have missed their aim
	otherPool = "other"
)

// trial plays rounds on one pool.
type trial struct {
	setup
	t       *testing.T
	dir     string
	jobs    int
	brief   bool // it is spared what has many workers started
	full    load // which keeps the queue full
	recycle int  // the most jobs that a worker may run, or 0
	pool    *spawner.Pool
	other   *spawner.Pool // the one that nested jobs can name

	round     atomic.Pointer[round] // the one being played
	killed    sync.Map              // the pids that the test has sent SIGKILL
	reloading sync.Mutex

	// Only the test's own goroutine uses these.
	ledger *ledger
	dealt  int // cards so far, and so the next id
	topUps int
	seen   tally
	counts map[*spawner.Pool]*counts
}

func newTrial(t *testing.T, s setup, goWorker string, jobs int) *trial {
	tr := &trial{setup: s, t: t, dir: t.TempDir(), jobs: jobs, full: load{callers: 24, batch: 48}, seen: tally{}}
	if s.forks {
		tr.full.callers = 2 // so that a job waits no longer than on the other pools
	}
	tr.brief = s.heavy && short()
	workers := 3
	if tr.brief {
		workers = 2
	} else if s.age == 0 {
		tr.recycle = min(max(jobs/10, 50), 10_000)
	}
	tr.ledger = newLedger(t, tr.dir)
	warnings, err := os.Create(filepath.Join(tr.dir, "warnings"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = warnings.Close() })
	output := hclog.NewLeveledWriter(io.Discard, map[hclog.Level]io.Writer{hclog.Warn: warnings, hclog.Error: warnings})
	logger := hclog.New(&hclog.LoggerOptions{Output: output})

	tr.other, err = spawner.NewPool(testkit.Context(t), spawner.Config{
		Command: []string{goWorker, "1"}, Dir: tr.dir, Workers: 2, Grace: grace, Logger: logger,
	})
	require.NoError(t, err)
	tr.pool, err = spawner.NewPool(testkit.Context(t), spawner.Config{
		Command: s.command, Dir: tr.dir, Workers: workers, Queue: tr.full.inFlight() / 4, MaxWaiting: 6, Grace: grace, Logger: logger,
		Recycle: spawner.Recycle{Jobs: tr.recycle, Age: s.age}, MemoryLimit: s.memory,
		Pools: map[string]wproto.Runner{otherPool: runnerFunc(tr.submitToOther)},
	})
	require.NoError(t, err)
	tr.counts = map[*spawner.Pool]*counts{tr.pool: newCounts(), tr.other: newCounts()}
	return tr
}

// submitToOther records a nested job on its way to the named pool.
func (tr *trial) submitToOther(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	var params struct{ ID int }
	err := req.Params.Decode(&params)
	r := tr.round.Load()
	if err != nil || r == nil || r.card(params.ID) == nil {
		return nil, fmt.Errorf("nested job %d is not of this round (%w)", params.ID, err)
	}
	return r.card(params.ID).recording(tr.other).Submit(ctx, req)
}

// close gives up on a pool that is stuck, so that the failure which that causes is reported.
func (tr *trial) close() {
	closed := inTime(func() {
		_ = tr.pool.Close()
		_ = tr.other.Close()
	})
	require.True(tr.t, closed, "Close did not return")
}

// run plays the trial. idle is the level with no pool open.
func (tr *trial) run(rng *rand.Rand, idle level) {
	rounds := (tr.jobs + roundJobs - 1) / roundJobs
	for i := range rounds {
		jobs := (tr.jobs + rounds - 1) / rounds
		tr.playRound(rng, tr.usualHand(rng, jobs-jobs/20, i == 0), tr.full)
		tr.playRound(rng, tr.usualHand(rng, jobs/20, false), light)
	}
	if tr.age > 0 {
		tr.awaitAging()
	}
	for len(tr.missed()) > 0 {
		require.Less(tr.t, tr.topUps, maxTopUps, "these never had their effect: %v\n%s", tr.missed(), tr.seen)
		tr.t.Log("more of", tr.missed())
		h := tr.topUpHand()
		tr.topUps++
		tr.playRound(rng, h, tr.full)
	}
	tr.checkOpenLevel(idle)
	tr.playRound(rng, tr.lastHand(rng), tr.full)
	tr.close()
	tr.checkOrphans()
	require.Empty(tr.t, tr.ledger.read(tr.t), "jobs ran after the last had ended")
	tr.t.Logf("%d cards, %d workers", tr.dealt, tr.pool.Stats().Started)
}

// awaitAging waits, with no disturbance, until the pool has replaced more workers than it could have had to.
func (tr *trial) awaitAging() {
	before := tr.pool.Stats()
	eventually(tr.t, func() error {
		started := tr.pool.Stats().Started - before.Started
		if started <= uint64(max(before.Size, len(before.Workers))) {
			return fmt.Errorf("only %d workers were replaced for their age", started)
		}
		return nil
	})
	tr.seen.add(plain, plain.aim)
}

// checkOpenLevel looks for a leak that Close would free, which matters as much in a pool that stays open for months.
func (tr *trial) checkOpenLevel(idle level) {
	eventually(tr.t, func() error {
		workers := len(tr.pool.Stats().Workers) + len(tr.other.Stats().Workers)
		bound := idle
		bound.processes += workers
		bound.descriptors += 16 * workers
		bound.goroutines += 10 * workers
		bound.heap += uint64(workers) << 19
		return measure(tr.t).within(bound)
	})
}

// checkOrphans finds workers by their directory. An orphan is no longer a descendant, so the levels would miss it.
func (tr *trial) checkOrphans() {
	for _, pid := range processes(tr.t) {
		dir, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid))
		require.NotEqual(tr.t, tr.dir, dir, "process %d outlived its pool", pid)
	}
}

// inTime reports whether f returns within testkit.Patience.
func inTime(f func()) bool {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	select {
	case <-done:
		return true
	case <-time.After(testkit.Patience):
		return false
	}
}
