// Package testkit holds what the tests of several packages share: the test workers, a log recorder, and ways to wait
// for a job.
package testkit

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// Patience bounds every wait for an event. Only a test that is failing waits this long.
const Patience = 20 * time.Second

// scratch holds built programs until the test binary ends.
var scratch string

// Main is the TestMain of a package that uses the Go test worker. It also fails the run if a goroutine is left over.
func Main(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "wproto-test-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	reaper := goleak.IgnoreAnyFunction("github.com/wproto/wproto/internal/proc.reapForEver") // one for each program
	goleak.VerifyTestMain(m, reaper, goleak.Cleanup(func(status int) {
		_ = os.RemoveAll(scratch)
		os.Exit(status)
	}))
}

// Context returns a context that ends with the test, or after Patience. It has no deadline, which a job would inherit.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	timer := time.AfterFunc(Patience, cancel)
	t.Cleanup(func() { timer.Stop() })
	return ctx
}
