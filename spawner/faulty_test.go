package spawner_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner"
)

// What a fault does that no host can make good. A worker that changes a value and encodes it well (the VAL-2 faults)
// deceives any host too, so the jobs here use values that none of them touches.
const (
	// The worker runs a job whose ticket is still in the pipe, so the host can take it back and send it again.
	hiddenStarts = iota + 1
	// The pool cannot start. That is known, and NewPool says so.
	noStart
)

var beyondRepair = map[string]int{
	"TKT-2/takes-no-ticket":     hiddenStarts,
	"TKT-2/ticket-after-job":    hiddenStarts,
	"TKT-3/runs-without-ticket": hiddenStarts,
	"INIT-1/never-answers":      noStart,
	"INIT-1/wrong-version":      noStart,
	"FRAME-1/indents":           noStart,
	"FRAME-1/no-lf":             noStart,
	"JOB-1/no-version":          noStart,
}

// TestFaultyWorkers holds the pool to its promises whatever the worker does: every job ends, a result is the job's own,
// no job runs twice, and one that is reported as not started did not.
func TestFaultyWorkers(t *testing.T) {
	program, switches := testkit.Faulty(t)
	for fault := range beyondRepair {
		require.Contains(t, switches, fault)
	}
	var group errgroup.Group // the subtests mostly wait, so more run at once than -parallel would allow
	group.SetLimit(8)
	for _, fault := range append(switches, "") {
		group.Go(func() error {
			t.Run(fault, func(t *testing.T) { runAgainst(t, program, fault) })
			return nil
		})
	}
	require.NoError(t, group.Wait())
}

func runAgainst(t *testing.T, program, fault string) {
	ctx, hidden := testkit.Context(t), beyondRepair[fault]
	cfg := spawner.Config{
		Command: []string{program, fault}, Workers: 2, Logger: hclog.NewNullLogger(),
		Timeout: 200 * time.Millisecond, Grace: shortGrace / 2,
	}
	if fault == "" {
		cfg.Timeout, cfg.Grace = 0, 0 // its jobs have to complete, however slow the machine
	}
	if hidden == noStart {
		cfg.StartTimeout = 300 * time.Millisecond
		_, err := spawner.NewPool(ctx, cfg)
		require.Error(t, err)
		require.NoError(t, ctx.Err(), "NewPool hung")
		return
	}
	pool, err := spawner.NewPool(ctx, cfg)
	require.NoError(t, err)
	defer pool.Close()

	type expected struct {
		job    *wproto.Job
		result string // as JSON; empty if the job cannot complete
		line   string // what it records, if anything
	}
	var all []expected
	path := filepath.Join(t.TempDir(), "ledger")
	submit := func(result, line, method string, params []any, opts ...wproto.Option) *wproto.Job {
		job, err := wproto.Submit(ctx, pool, method, params, opts...)
		require.NoError(t, err)
		all = append(all, expected{job, result, line})
		return job
	}
	record := func(ms int, opts ...wproto.Option) *wproto.Job {
		line := fmt.Sprint("job ", len(all))
		result := `"` + line + `"`
		if ms == testkit.Forever {
			result = ""
		}
		return submit(result, line, "record", []any{path, line, ms}, opts...)
	}
	for _, other := range []func(){
		func() { submit("", "", "absent", nil) },
		func() { record(testkit.Forever, wproto.WithTimeout(50*time.Millisecond)) },
		func() { submit("", "", "fail", []any{"no"}) },
		func() { submit("[0,1,2]", "", "count", []any{3}) },
		func() { submit("", "", "exit", []any{3}) },
		func() { submit(`"aGk="`, "", "mirror", []any{[]byte("hi")}) },
		func() { submit(`"spoiled"`, "", "spoil", nil) },
		func() { submit(`"`+strings.Repeat("é", 40_000)+`"`, "", "repeat", []any{"é", 40_000}) },
		func() { time.AfterFunc(20*time.Millisecond, record(testkit.Forever).Cancel) },
		func() { submit("null", "", "progress", []any{2}) },
	} {
		record(0)
		other()
	}
	record(0)

	for i, e := range all {
		_, err := e.job.Wait(ctx)
		require.NoError(t, err, "job %d hung", i)
	}
	require.NoError(t, pool.Shutdown(ctx), "Shutdown hung")

	runs := map[string]int{}
	for _, line := range testkit.Lines(t, path) {
		runs[line]++
	}
	for i, e := range all {
		outcome, _ := e.job.Outcome()
		if fault == "" && e.result != "" {
			assert.NoError(t, outcome.Err(), "job %d", i)
		}
		if outcome.Error == nil {
			var result any
			assert.NoError(t, outcome.Result.Decode(&result))
			text, _ := json.Marshal(result)
			assert.Equal(t, e.result, string(text), "job %d has a result that is not its own", i)
		}
		if hidden == hiddenStarts {
			continue
		}
		assert.LessOrEqual(t, runs[e.line], 1, "job %d ran twice", i)
		if outcome.Error != nil && (outcome.Error.NotStarted || outcome.Status() == wproto.Rejected) {
			assert.Zero(t, runs[e.line], "job %d ran, but its outcome is: %v", i, outcome.Error)
		}
	}
}
