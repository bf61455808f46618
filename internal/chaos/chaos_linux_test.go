package chaos

import (
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner"
)

var (
	seed = flag.Uint64("seed", 1, "chooses the jobs and the disturbances")
	jobs = flag.Int("jobs", 20_000, "how many jobs to run, over all pools")
)

const (
	grace   = 100 * time.Millisecond
	callers = 24
	batch   = 48 // jobs that a caller has in flight
)

func TestMain(m *testing.M) { testkit.Main(m) }

// setup is one kind of pool.
type setup struct {
	name    string
	command []string
	shared  bool          // its workers have several slots
	forks   bool          // each job runs in a fork of its worker
	percent int           // of all jobs
	age     time.Duration // at which its workers are recycled; with 0 they are for their number of jobs
}

func TestChaos(t *testing.T) {
	t.Logf("seed %d, %d jobs", *seed, *jobs)
	program := filepath.Join(t.TempDir(), "worker")
	out, err := exec.Command("go", "build", "-buildvcs=false", "-o", program, "./testdata/worker").CombinedOutput()
	require.NoError(t, err, "%s", out)
	php := []string{testkit.PHP(t)[0], testkit.Path("internal/chaos/testdata/worker.php")}
	setups := []setup{
		{name: "php", command: php, percent: 30},
		{name: "go", command: []string{program, "1"}, percent: 20},
		{name: "go-shared", command: []string{program, "4"}, shared: true, percent: 20},
		{name: "php-no-tickets", command: testkit.StdioOnly(php), percent: 10},
		{name: "go-shared-no-tickets", command: testkit.StdioOnly([]string{program, "4"}), shared: true, percent: 10},
		{name: "php-isolated", command: append(slices.Clone(php), "isolate"), forks: true, percent: 5},
		{name: "go-aged", command: []string{program, "1"}, percent: 5, age: 50 * time.Millisecond},
	}

	// What the runtime and the library set up once belongs to the first level.
	require.NoError(t, newTrial(t, setups[0], nil).pool.Close())
	first := measure(t)
	var seen tally
	ran := 0
	for i, s := range setups {
		t.Run(s.name, func(t *testing.T) {
			ran++
			deck := deal(rand.New(rand.NewPCG(*seed, uint64(i))), *jobs*s.percent/100, s.shared)
			tr := newTrial(t, s, deck)
			tr.run()
			t.Log(tr.seen.counts)
			for what, n := range tr.seen.counts {
				seen.add(what, n)
			}
			tr.seen.require(t, "worker killed", "worker stopped", "reloaded", "resized", "recycled",
				"completed", "failed", "crashed", "timeout", "cancelled", "unknown method", "bad params", "flooded")
		})
		awaitLevel(t, first)
	}
	if ran == len(setups) {
		seen.require(t, "paused", "signalled", "refused as shared", "rejected", "crashed by a kill", "crashed by its signal",
			"crashed by its exit", "timeout while waiting", "timeout while running", "cancelled while waiting",
			"cancelled while running", "stopped by its context", "stopped by force")
	}
	t.Logf("levels at first %+v, at last %+v", first, measure(t))
}

// trial plays one deck on one pool.
type trial struct {
	setup
	t    *testing.T
	dir  string
	pool *spawner.Pool
	deck []card

	seen      tally
	killed    sync.Map // the pids that the test has sent SIGKILL
	reloading sync.Mutex
	faults    atomic.Int64
}

func newTrial(t *testing.T, s setup, deck []card) *trial {
	tr := &trial{setup: s, t: t, dir: t.TempDir(), deck: deck}
	require.NoError(t, os.WriteFile(filepath.Join(tr.dir, "ledger"), nil, 0o600))
	cfg := spawner.Config{
		Command: s.command, Dir: tr.dir, Workers: 4, Queue: callers * batch / 4, Grace: grace,
		Logger: hclog.New(&hclog.LoggerOptions{Output: io.Discard}),
	}
	if cfg.Recycle.Age = s.age; s.age == 0 {
		cfg.Recycle.Jobs = max(len(deck)/100, 100)
	}
	var err error
	tr.pool, err = spawner.NewPool(testkit.Context(t), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { _ = tr.pool.Close() })
	return tr
}

func (tr *trial) run() {
	t, heapBefore := tr.t, heap()
	var next atomic.Int64
	var wg sync.WaitGroup
	for range callers {
		wg.Go(func() {
			for tr.faults.Load() == 0 {
				from := int(next.Add(batch)) - batch
				if from >= len(tr.deck) {
					return
				}
				tr.play(from, min(from+batch, len(tr.deck)))
			}
		})
	}
	wg.Wait()
	require.Zero(t, tr.faults.Load(), "the pool: %+v", tr.pool.Stats())
	tr.checkCounts()
	tr.awaitRecycling()
	// A leak that Close would free matters as much, in a pool that stays open for months.
	eventually(t, func() error {
		if now := heap(); now > heapBefore+heapSlack {
			return fmt.Errorf("the heap grew from %d to %d bytes while the pool was open", heapBefore, now)
		}
		return nil
	})
	require.NoError(t, tr.pool.Shutdown(testkit.Context(t)))
	tr.audit()
}

// awaitRecycling runs jobs with no disturbance until the pool has replaced more workers than it could have had to.
func (tr *trial) awaitRecycling() {
	before, ctx := tr.pool.Stats(), testkit.Context(tr.t)
	for tr.pool.Stats().Started <= before.Started+uint64(before.Size) {
		for _, err := range wproto.Map[bool](ctx, tr.pool, "ping", slices.Values(make([]any, 200))) {
			if !tr.killedUnder(err) {
				require.NoError(tr.t, err)
			}
		}
	}
	tr.seen.add("recycled", 1)
}

// fault fails the test, and reports the first few causes.
func (tr *trial) fault(format string, args ...any) {
	if tr.faults.Add(1) <= 10 {
		tr.t.Errorf(format, args...)
	}
}

// tally counts what has really happened.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (y *tally) add(what string, n int) {
	y.mu.Lock()
	defer y.mu.Unlock()
	if y.counts == nil {
		y.counts = map[string]int{}
	}
	y.counts[what] += n
}

func (y *tally) require(t *testing.T, kinds ...string) {
	assert.Subset(t, slices.Sorted(maps.Keys(y.counts)), kinds, "something never happened")
}
