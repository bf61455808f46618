package main

import (
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// wantedSamples leaves 40 above the 99th percentile, and leaves most small jobs untimed.
const wantedSamples = 4000

// A sampler times a random share of calls, without allocating. Its zero value times none.
type sampler struct {
	share float64
	taken atomic.Int64
	times []time.Duration // a ring, in case far more calls come than were expected
}

// expect starts the sampling. No call may be running.
func (s *sampler) expect(calls int) {
	s.share = wantedSamples / float64(calls)
	s.times = make([]time.Duration, 4*wantedSamples)
}

// observe runs call. Many callers use it at once.
func (s *sampler) observe(call func() error) error {
	if rand.Float64() >= s.share {
		return call()
	}
	began := time.Now()
	err := call()
	took := time.Since(began)
	slot := s.taken.Add(1) - 1
	s.times[slot%int64(len(s.times))] = took
	return err
}

// percentile returns the time that p percent of the samples are within, or 0 if there are none. No call may be running.
func (s *sampler) percentile(p float64) time.Duration {
	times := s.times[:min(int(s.taken.Load()), len(s.times))]
	if len(times) == 0 {
		return 0
	}
	slices.Sort(times)
	return times[int(math.Ceil(p*float64(len(times))/100))-1]
}

// cpuDuring returns the CPU time that this process and its descendants use while work runs.
// It leaves out a process that has ended by the time work returns.
func cpuDuring(work func()) time.Duration {
	self := os.Getpid()
	before := map[int]time.Duration{}
	for _, pid := range descendants(self) {
		before[pid] = cpuTime(pid)
	}
	began := cpuTime(self) // read last here and first below, so that finding the others is not counted
	work()
	used := cpuTime(self) - began
	for _, pid := range descendants(self) {
		used += max(0, cpuTime(pid)-before[pid])
	}
	return used
}

// cpuTime returns what all threads of a process have used, or 0 if it has gone.
func cpuTime(pid int) time.Duration {
	clock := ^int32(pid)<<3 | 2 // as clock_getcpuclockid(3) makes it on Linux
	var used unix.Timespec
	_ = unix.ClockGettime(clock, &used)
	return time.Duration(used.Nano())
}
