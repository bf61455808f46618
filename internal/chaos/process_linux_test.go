package chaos

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/wproto/wproto/internal/testkit"
)

// heapSlack allows for what the runtime keeps.
const heapSlack = 3 << 20

// pidfd names one process, even after its pid has been reused.
type pidfd int

// openDescendant returns the process with that id, if it descends from this one.
func openDescendant(pid int) (pidfd, bool) {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return 0, false
	}
	if !descends(pid) { // checked second, so that a pidfd which is still live names the process that was checked
		pidfd(fd).close()
		return 0, false
	}
	return pidfd(fd), true
}

func (p pidfd) signal(sig syscall.Signal) bool {
	return unix.PidfdSendSignal(int(p), sig, nil, 0) == nil
}
func (p pidfd) close() { _ = unix.Close(int(p)) }

func descends(pid int) bool {
	for pid > 1 {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		if err != nil {
			return false
		}
		var state string
		if _, err := fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &pid); err != nil {
			return false
		}
		if pid == os.Getpid() {
			return true
		}
	}
	return false
}

// level is what this process holds. Its processes include zombies.
type level struct {
	processes, descriptors, goroutines int
	heap                               uint64
}

func measure(t require.TestingT) level {
	descriptors, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	l := level{descriptors: len(descriptors), goroutines: runtime.NumGoroutine(), heap: heap()}
	for _, pid := range processes(t) {
		if descends(pid) {
			l.processes++
		}
	}
	return l
}

// processes returns the id of each process on the machine.
func processes(t require.TestingT) (pids []int) {
	entries, err := os.ReadDir("/proc")
	require.NoError(t, err)
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

func (l level) within(bound level) error {
	if l.processes > bound.processes || l.descriptors > bound.descriptors || l.goroutines > bound.goroutines ||
		l.heap > bound.heap+heapSlack {
		return fmt.Errorf("a leak: the level is %+v, and may be %+v\n%s", l, bound, goroutines())
	}
	return nil
}

// goroutines returns each distinct stack, and how many goroutines have it.
func goroutines() string {
	var stacks strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1)
	return stacks.String()
}

func heap() uint64 {
	runtime.GC()
	runtime.GC() // a sync.Pool takes two rounds to empty
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

// awaitLevel requires a return to the first level.
func awaitLevel(t *testing.T, first level) {
	eventually(t, func() error { return measure(t).within(first) })
}

// eventually polls on the caller's goroutine, since one of its own would be counted.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	err := check()
	for limit := time.Now().Add(testkit.Patience); err != nil && time.Now().Before(limit); err = check() {
		time.Sleep(10 * time.Millisecond)
	}
	require.NoError(t, err)
}
