package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"time"
)

// A footprint is the peak MiB of this process, and of the largest of its descendants.
type footprint struct{ host, child float64 }

// weigh runs each contender once more, untimed, since looking at processes would slow it.
func (p plan) weigh(ctx context.Context, r row) (map[string]footprint, error) {
	memory := map[string]footprint{}
	for _, c := range r.contenders {
		f, err := p.footprint(ctx, c)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
		memory[c.name] = f
	}
	return memory, nil
}

func (p plan) footprint(ctx context.Context, c contender) (f footprint, err error) {
	if err := resetPeak(); err != nil {
		return f, err
	}
	t, err := c.start(ctx)
	if err != nil {
		return f, err
	}
	defer func() { err = errors.Join(err, t.stop()) }()
	done := make(chan error)
	go func() {
		_, err := t.work(ctx, min(p.length, 250*time.Millisecond))
		done <- err
	}()
	for working := true; working; { // some processes last for one job
		select {
		case err = <-done:
			working = false
		case <-time.After(5 * time.Millisecond):
		}
		f.child = max(f.child, largestBelow(os.Getpid()))
	}
	host, hostErr := peakMiB(os.Getpid())
	return footprint{host, f.child}, errors.Join(err, hostErr)
}

// largestBelow passes over any process that ends meanwhile, or has yet to become its own program.
func largestBelow(parent int) (mib float64) {
	for _, pid := range descendants(parent) {
		command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		if string(command) != strings.Join(os.Args, "\x00")+"\x00" {
			peak, _ := peakMiB(pid)
			mib = max(mib, peak)
		}
	}
	return mib
}

// descendants passes over any process that ends meanwhile.
func descendants(parent int) (pids []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", parent))
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			pid, _ := strconv.Atoi(child)
			pids = append(pids, pid)
			pids = append(pids, descendants(pid)...)
		}
	}
	return pids
}

// resetPeak makes this process's peak what it needs now.
func resetPeak() error {
	debug.FreeOSMemory()
	debug.FreeOSMemory() // a sync.Pool takes two collections to empty
	return os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)
}

// peakMiB returns the most memory that a process has had resident.
func peakMiB(pid int) (kib float64, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(rest, &kib)
	return kib / 1024, err
}
