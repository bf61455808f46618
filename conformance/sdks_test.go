package conformance_test

import (
	"cmp"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto/conformance"
	"github.com/wproto/wproto/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// patience is the time for one case, which includes starting an interpreter on a busy machine.
const patience = time.Minute

// skips maps each case that a worker is expected to skip, or each capability whose cases it skips, to the explanation.
type skips map[string]string

// because gives several cases one explanation.
func because(why string, cases ...string) skips {
	listed := skips{}
	for _, name := range cases {
		listed[name] = why
	}
	return listed
}

// and returns all the lists as one.
func (s skips) and(more ...skips) skips {
	all := maps.Clone(s)
	for _, listed := range more {
		maps.Copy(all, listed)
	}
	return all
}

// requireSkips fails unless the report skips exactly what is listed.
func requireSkips(t *testing.T, report *conformance.Report, listed skips) {
	for _, result := range report.Results {
		why := listed[result.Case.Name]
		for _, capability := range result.Case.Needs {
			why = cmp.Or(why, listed[capability])
		}
		assert.Equal(t, why != "", result.Verdict == conformance.Skipped,
			"%s: the suite's reason to skip is %q, and the listed one is %q", result.Case.Name, result.Reason, why)
	}
}

// requireNamesThePlace holds the SDKs to what VAL-3 only recommends.
func requireNamesThePlace(t *testing.T, report *conformance.Report) {
	i := slices.IndexFunc(report.Results, func(r conformance.Result) bool { return r.Case.Name == "values/buried" })
	if buried := report.Results[i]; buried.Verdict == conformance.Passed {
		assert.Contains(t, strings.Join(buried.Transcript, "\n"), "price")
	}
}

func TestSDKsConform(t *testing.T) {
	const (
		longQueue = "the slots are the queue's 10,000 places, too many to fill; the short queue takes this case"
		uncaught  = "nothing can catch a panic on a goroutine of the handler's own"
	)
	var (
		noPool    = skips{"pool": "it is no pool", "stored": "it is no pool"}
		inProcess = noPool.and(skips{"started": "its jobs run in its own process"})
		slots     = skips{"untidy/chdir": "jobs that run at once share a directory"}
		noFork    = skips{"untidy/fork": "the language cannot fork"}
		noLeave   = skips{"untidy/left-while-busy": uncaught, "untidy/left-while-idle": uncaught}
		barePHP   = skips{
			"untidy/inherited": "PHP needs FFI to keep a descriptor from a child",
			"untidy/fork":      "PHP needs pcntl to fork",
		}
		pool = slots.and(skips{
			"nested":                  "the pool hosts its jobs' nested jobs itself",
			"started":                 "a pool announces its jobs under the capability pool",
			"stored":                  "it has no durable queue; TestAQueueConforms takes these cases",
			"shutdown/retire":         "the pool replaces a worker that retires, and itself goes on",
			"pipes/stdout-given-back": "its handlers print to its workers' streams",
		})

		golang = noFork.and(noLeave)
	)
	php := inProcess
	if exec.CommandContext(t.Context(), "php", "--ri", "pcntl").Run() != nil { // as in one row of make matrix
		php = php.and(barePHP)
	}
	wproto := build(t, "cmd/wproto")
	bare := testkit.PHP(t, "-d", "ffi.enable=0", "-d", "disable_functions=pcntl_signal,pcntl_async_signals,pcntl_fork")
	for _, sdk := range []struct {
		name    string
		command []string
		skips   skips
	}{
		{"go", testkit.Go(t, 1), golang.and(inProcess)},
		{"go with four slots", testkit.Go(t, 4), golang.and(inProcess, slots)},
		{"php", testkit.PHP(t), php},
		{"php with fibers", append(testkit.PHP(t), "fibers"), php.and(slots)},
		{"php isolated", append(testkit.PHP(t), "isolate"), noPool.and(
			because("each job has its own child, so none spoils the worker", "shutdown/retire"))},
		{"php without ffi and pcntl", bare, inProcess.and(barePHP)},
		{"node", testkit.Node(t), noFork.and(inProcess)},
		{"node with four slots", append(testkit.Node(t), "4"), noFork.and(inProcess, slots)},
		{"python", testkit.Python(t), inProcess},
		{"python with async handlers", append(testkit.Python(t), "async"), inProcess},
		{"serve", append([]string{wproto, "serve", "--"}, testkit.Go(t, 1)...), golang.and(pool,
			because(longQueue, "handshake/slots", "cancel/waiting", "tickets/cancelled", "tickets/reply-first", "tickets/waiting"))},
		{"serve with a short queue", append([]string{wproto, "serve", "-j", "2", "--queue-size", "2", "--"}, testkit.PHP(t)...), pool},
	} {
		t.Run(sdk.name, func(t *testing.T) {
			report := conformance.Test(t, conformance.Options{Command: sdk.command, Timeout: patience}, conformance.Full)
			assert.Equal(t, conformance.Full, report.Level)
			assert.Empty(t, report.UnknownCapabilities)
			requireSkips(t, report, sdk.skips)
			requireNamesThePlace(t, report)
		})
	}
}

// A queue gives a job no start-up arguments, limits or channels of the suite's, so it takes only the cases that are for it.
func TestAQueueConforms(t *testing.T) {
	wproto, queue := build(t, "cmd/wproto"), []string{"--nats", testkit.NATS(t).URL, "--queue", "jobs"}
	consumer := exec.Command(wproto, slices.Concat([]string{"consume", "-j", "1"}, queue, []string{"--"}, testkit.Go(t, 1))...)
	require.NoError(t, consumer.Start())
	defer func() {
		assert.NoError(t, consumer.Process.Signal(syscall.SIGTERM))
		assert.NoError(t, consumer.Wait())
	}()

	opts := conformance.Options{Command: append([]string{wproto, "serve"}, queue...), Run: regexp.MustCompile("^(stored|pool)/"), Timeout: patience}
	requireSkips(t, conformance.Test(t, opts, conformance.Full), skips{"pool": "its jobs run elsewhere"})
}

// build compiles a Go program of the repository, which lasts as long as the test.
func build(t *testing.T, dir string) string {
	program := filepath.Join(t.TempDir(), filepath.Base(dir))
	out, err := exec.Command("go", "build", "-buildvcs=false", "-o", program, testkit.Path(dir)).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return program
}

func TestProgramsThatAreNoWorkersFail(t *testing.T) {
	for _, program := range []string{"cat", "true"} {
		report, err := conformance.Run(testkit.Context(t), conformance.Options{Command: []string{program}})
		require.NoError(t, err, program)
		assert.Empty(t, report.Level, program)
		assert.False(t, report.Judge(conformance.Policy{}).Passed(), program)
		excused := conformance.Policy{KnownFailures: []string{report.Results[0].Case.Name}}
		assert.False(t, report.Judge(excused).Passed(), program)
	}
}
