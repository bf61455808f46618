// Package chaos tests that a pool gives every job one true outcome while its workers and jobs are disturbed in every
// way at once. It holds only tests, which need Linux. Plain `go test` runs a short form, and `make chaos` a million jobs.
//
// The seed fixes which jobs and disturbances there are, and their order. How they interleave is up to the machine.
package chaos
