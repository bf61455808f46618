package conformance_test

import (
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto/conformance"
	"github.com/wproto/wproto/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// skips maps each case that a worker is expected to skip to the explanation.
type skips map[string]string

func TestSDKsConform(t *testing.T) {
	const (
		replaced  = "the pool replaces a worker that retires, and itself goes on"
		longQueue = "the slots are the queue's 10,000 places, too many to fill; the short queue takes this case"
	)
	wproto := build(t, "cmd/wproto")
	python := []string{"python3", testkit.Path("conformance/workers/python/worker.py")}
	bare := testkit.PHP(t, "-d", "ffi.enable=0", "-d", "disable_functions=pcntl_signal,pcntl_async_signals,pcntl_fork")
	for _, sdk := range []struct {
		name    string
		command []string
		level   conformance.Level
		skips   skips
	}{
		{"go", testkit.Go(t, 1), conformance.Full, nil},
		{"go with four slots", testkit.Go(t, 4), conformance.Full, nil},
		{"php", testkit.PHP(t), conformance.Full, nil},
		{"php with fibers", append(testkit.PHP(t), "fibers"), conformance.Full, nil},
		{"php isolated", append(testkit.PHP(t), "isolate"), conformance.Full, skips{
			"shutdown/retire": "each job has its own child, so none spoils the worker",
		}},
		{"php without ffi and pcntl", bare, conformance.Full, nil},
		{"node", []string{"node", testkit.Path("conformance/workers/node/worker.js")}, conformance.Full, nil},
		{"node with four slots", []string{"node", testkit.Path("conformance/workers/node/worker.js"), "4"}, conformance.Full, nil},
		{"python", python, conformance.Full, nil},
		{"python with async handlers", append(slices.Clone(python), "async"), conformance.Full, nil},
		{"serve", append([]string{wproto, "serve", "--"}, testkit.Go(t, 1)...), conformance.Full, withoutNested(skips{
			"shutdown/retire":     replaced,
			"handshake/slots":     longQueue,
			"tickets/reply-first": longQueue,
			"tickets/waiting":     longQueue,
		})},
		{"serve with a short queue", append([]string{wproto, "serve", "-j", "2", "--queue-size", "2", "--"}, testkit.PHP(t)...), conformance.Full, withoutNested(skips{
			"shutdown/retire": replaced,
		})},
	} {
		t.Run(sdk.name, func(t *testing.T) {
			report := conformance.Test(t, conformance.Options{Command: sdk.command}, sdk.level)
			assert.Equal(t, sdk.level, report.Level)
			assert.Empty(t, report.UnknownCapabilities)
			for _, result := range report.Results {
				why, listed := sdk.skips[result.Case.Name]
				assert.Equal(t, listed, result.Verdict == conformance.Skipped,
					"%s: the suite's reason to skip is %q, and the listed one is %q", result.Case.Name, result.Reason, why)
			}
		})
	}
}

func withoutNested(listed skips) skips {
	for _, c := range conformance.Cases() {
		if slices.Contains(c.Needs, "nested") {
			listed[c.Name] = "the pool hosts its jobs' nested jobs itself"
		}
	}
	return listed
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
