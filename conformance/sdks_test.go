package conformance_test

import (
	"cmp"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto/conformance"
	"github.com/wproto/wproto/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// skips maps each case that a worker is expected to skip, or each capability whose cases it skips, to the explanation.
type skips map[string]string

// and returns both lists as one.
func (s skips) and(more skips) skips {
	all := maps.Clone(s)
	maps.Copy(all, more)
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

func TestSDKsConform(t *testing.T) {
	const longQueue = "the slots are the queue's 10,000 places, too many to fill; the short queue takes this case"
	var (
		forking   = skips{"pool": "it is no pool", "stored": "it is no pool"}
		inProcess = forking.and(skips{"started": "its jobs run in its own process"})
		phpLacks  = skips{"values/infinity": "the test worker lacks the kind", "values/buried": "the test worker lacks the kind"}
		pool      = skips{
			"nested":          "the pool hosts its jobs' nested jobs itself",
			"started":         "a pool announces its jobs under the capability pool",
			"stored":          "it has no durable queue; TestAQueueConforms takes these cases",
			"shutdown/retire": "the pool replaces a worker that retires, and itself goes on",
		}
	)
	wproto := build(t, "cmd/wproto")
	bare := testkit.PHP(t, "-d", "ffi.enable=0", "-d", "disable_functions=pcntl_signal,pcntl_async_signals,pcntl_fork")
	for _, sdk := range []struct {
		name    string
		command []string
		skips   skips
	}{
		{"go", testkit.Go(t, 1), inProcess},
		{"go with four slots", testkit.Go(t, 4), inProcess},
		{"php", testkit.PHP(t), inProcess.and(phpLacks)},
		{"php with fibers", append(testkit.PHP(t), "fibers"), inProcess.and(phpLacks)},
		{"php isolated", append(testkit.PHP(t), "isolate"), forking.and(phpLacks).and(skips{
			"shutdown/retire": "each job has its own child, so none spoils the worker",
		})},
		{"php without ffi and pcntl", bare, inProcess.and(phpLacks)},
		{"node", testkit.Node(t), inProcess},
		{"node with four slots", append(testkit.Node(t), "4"), inProcess},
		{"python", testkit.Python(t), inProcess},
		{"python with async handlers", append(testkit.Python(t), "async"), inProcess},
		{"serve", append([]string{wproto, "serve", "--"}, testkit.Go(t, 1)...), pool.and(skips{
			"handshake/slots":     longQueue,
			"cancel/waiting":      longQueue,
			"tickets/cancelled":   longQueue,
			"tickets/reply-first": longQueue,
			"tickets/waiting":     longQueue,
		})},
		{"serve with a short queue", append([]string{wproto, "serve", "-j", "2", "--queue-size", "2", "--"}, testkit.PHP(t)...), pool.and(phpLacks)},
	} {
		t.Run(sdk.name, func(t *testing.T) {
			report := conformance.Test(t, conformance.Options{Command: sdk.command}, conformance.Full)
			assert.Equal(t, conformance.Full, report.Level)
			assert.Empty(t, report.UnknownCapabilities)
			requireSkips(t, report, sdk.skips)
		})
	}
}

// A queue gives a job no start-up arguments, limits or channels of the suite's, so it takes only the cases that are for it.
func TestAQueueConforms(t *testing.T) {
	wproto, queue := build(t, "cmd/wproto"), []string{"--nats", testkit.NATS(t).URL, "--queue", "jobs"}
	consumer := exec.Command(wproto, slices.Concat([]string{"consume", "-j", "1"}, queue, []string{"--"}, testkit.Go(t, 1))...)
	require.NoError(t, consumer.Start())
	defer consumer.Wait()
	defer consumer.Process.Kill()

	opts := conformance.Options{Command: append([]string{wproto, "serve"}, queue...), Run: regexp.MustCompile("^(stored|pool)/")}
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
