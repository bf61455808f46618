// Package chaos tests that a pool gives every job one true outcome while its workers and jobs are disturbed in every
// way at once. It holds only tests, which need Linux and use only the public API. Plain `go test` runs a short form, and
// `make chaos` a million jobs.
//
// Each kind of pool gets a trial, which is played in rounds. A round deals a deck of jobs and disturbances, plays it,
// waits for the pool to fall idle, and audits the outcomes against the ledger, in which the handlers record their own
// starts. It then forgets them, so a run of any length takes the same memory. A trial goes on until each kind of card has
// had the effect that it is dealt for.
//
// The seed fixes which jobs and disturbances there are, and their order. How they interleave is up to the machine.
package chaos
