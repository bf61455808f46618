package chaos

import (
	"flag"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto/internal/testkit"
)

var (
	seed = flag.Uint64("seed", 1, "chooses the jobs and the disturbances")
	jobs = flag.Int("jobs", 20_000, "how many jobs to run, over all pools")
)

// sharedSlots is how many jobs a worker with several slots runs at once.
const sharedSlots = 4

// short reports whether this is the short form.
func short() bool { return *jobs < 100_000 }

func TestMain(m *testing.M) { testkit.Main(m) }

// setup is one kind of pool.
type setup struct {
	name    string
	command []string
	share   int // of each thousand jobs
	density int // multiplies the rate of the rare cards, for a pool that has few jobs

	heavy   bool // its workers are slow to start
	shared  bool // its workers have several slots
	stdio   bool // they have no private pipes
	forks   bool // each job runs in a fork of its worker
	fragile bool // they die on reading a poisoned request
	eager   bool // they decode a request's params as they read it, into many times their size

	memory int64         // the memory limit, if any
	age    time.Duration // at which its workers are recycled; with 0 they are for their number of jobs
}

// setups returns every kind of pool, given the path of the Go worker.
func setups(t *testing.T, program string) []setup {
	const mib = 1 << 20
	script := func(name string) string { return testkit.Path("internal/chaos/testdata/" + name) }
	php := func(mode string) []string { return []string{testkit.PHP(t)[0], script("worker.php"), mode} }
	// With no extensions to load, PHP starts in a fraction of the time.
	barePHP := func(mode string) []string {
		return []string{testkit.PHP(t)[0], "-n", "-d", "memory_limit=-1", script("worker.php"), mode}
	}
	python := []string{testkit.Python(t)[0], "-S", script("worker.py")}
	node := []string{testkit.Node(t)[0], "--max-semi-space-size=2", script("worker.js")}
	ticketsOnly := testkit.Shell(`exec "$@" 4<&- 5>&-`, program, "1", "fragile")
	return []setup{
		{name: "go", command: []string{program, "1"}, share: 270, memory: 64 * mib},
		{name: "go-shared", command: []string{program, "4"}, share: 220, shared: true},
		{name: "go-shared-no-tickets", command: testkit.StdioOnly([]string{program, "4"}), share: 50, shared: true, stdio: true},
		{name: "go-fragile", command: ticketsOnly, share: 50, stdio: true, fragile: true},
		{name: "go-aged", command: []string{program, "1"}, share: 50, age: 100 * time.Millisecond},
		{name: "php", command: barePHP("plain"), share: 240, eager: true, memory: 64 * mib},
		{name: "php-fibers", command: barePHP("fibers"), share: 58, shared: true, memory: 64 * mib},
		{name: "php-no-tickets", command: testkit.StdioOnly(php("plain")), share: 20, heavy: true, stdio: true},
		{name: "php-isolated", command: php("isolate"), share: 2, density: 10, heavy: true, forks: true, memory: 96 * mib},
		{name: "python", command: python, share: 20, density: 2, heavy: true, eager: true, memory: 64 * mib},
		{name: "node", command: node, share: 20, density: 2, heavy: true, shared: true},
	}
}

func TestChaos(t *testing.T) {
	t.Logf("seed %d, %d jobs", *seed, *jobs)
	program := filepath.Join(t.TempDir(), "worker")
	out, err := exec.Command("go", "build", "-buildvcs=false", "-o", program, "./testdata/worker").CombinedOutput()
	require.NoError(t, err, "%s", out)
	all := setups(t, program)

	// What the runtime and the library set up once belongs to the first level.
	newTrial(t, all[0], program, 0).close()
	first := measure(t)
	seen := tally{}
	for i, s := range all {
		passed := t.Run(s.name, func(t *testing.T) {
			tr := newTrial(t, s, program, (*jobs*s.share+999)/1000)
			defer tr.close()
			tr.run(rand.New(rand.NewPCG(*seed, uint64(i))), first)
			seen.merge(tr.seen)
		})
		if !passed {
			t.Fatalf("to play the same cards again: go test ./internal/chaos -run TestChaos/^%s$ -seed %d -jobs %d", s.name, *seed, *jobs)
		}
		awaitLevel(t, first)
	}
	t.Logf("what became of each kind of card:\n%s", seen)
	t.Logf("levels at first %+v, at last %+v", first, measure(t))
}
