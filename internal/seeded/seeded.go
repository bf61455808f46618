// Package seeded makes property tests repeatable. It stands apart from testkit, which imports the packages that have them.
package seeded

import (
	"errors"
	"flag"
	"testing"
)

// Main is a TestMain that fixes rapid's seed. The flag -rapid.seed gives another.
func Main(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	m.Run()
}
