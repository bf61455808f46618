package chaos

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/wproto/wproto/internal/testkit"
)

// heapSlack allows for what the runtime keeps, and for the errors in the deck.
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
	entries, err := os.ReadDir("/proc")
	require.NoError(t, err)
	l := level{descriptors: len(descriptors), goroutines: runtime.NumGoroutine(), heap: heap()}
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && descends(pid) {
			l.processes++
		}
	}
	return l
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
	eventually(t, func() error {
		now := measure(t)
		if now.processes > first.processes || now.descriptors > first.descriptors || now.goroutines > first.goroutines ||
			now.heap > first.heap+heapSlack {
			return fmt.Errorf("the level was %+v, and is %+v", first, now)
		}
		return nil
	})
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
