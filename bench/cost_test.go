package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSamplerAllocatesNothing(t *testing.T) {
	var s sampler
	s.expect(1)
	calls := 0
	allocations := testing.AllocsPerRun(2*len(s.times), func() {
		_ = s.observe(func() error { calls++; return nil })
	})
	assert.Zero(t, allocations)
	assert.EqualValues(t, calls, s.taken.Load())
}

func TestPercentile(t *testing.T) {
	var s sampler
	assert.Zero(t, s.percentile(50))
	s.expect(200)
	for i := range 200 {
		s.times[i] = time.Duration(200 - i)
	}
	s.taken.Store(200)
	assert.EqualValues(t, 100, s.percentile(50))
	assert.EqualValues(t, 198, s.percentile(99))
}

func TestCPUTimeIncludesTheWorkers(t *testing.T) {
	for _, c := range computing("20000")(load{workers: 1, callers: 1}) {
		found, err := brief.once(t.Context(), c)
		require.NoError(t, err)
		assert.Greater(t, found.cpu, 15_000.0, c.name)
		assert.Greater(t, found.p50, 15_000.0, c.name)
	}
}

func TestPacedLoadKeepsToItsInterval(t *testing.T) {
	slow := load{workers: 1, callers: 1, interval: 10 * time.Millisecond}
	found, err := plan{length: 30 * time.Millisecond}.once(t.Context(), slow.plainLockStep())
	require.NoError(t, err)
	assert.LessOrEqual(t, found.rate, 100.0)
}
