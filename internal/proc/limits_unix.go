//go:build unix

package proc

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"syscall"
)

// Exhausted reports whether err says that the system has run out of something that a new process needs.
func Exhausted(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return errno == syscall.EAGAIN || errno == syscall.EMFILE || errno == syscall.ENFILE || errno == syscall.ENOMEM
}

// NameLimit adds, to an error from starting a process, the limit that was reached, if that is its cause.
func NameLimit(err error) error {
	switch {
	case errors.Is(err, syscall.EAGAIN):
		return fmt.Errorf("%w: the limit on processes is reached (ulimit -u, or the cgroup's pids.max)", err)
	case errors.Is(err, syscall.EMFILE):
		var limit syscall.Rlimit
		_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // fails only for an unknown resource
		return fmt.Errorf("%w: the host's limit of %d open files is reached (ulimit -n), and each worker takes about 10", err, limit.Cur)
	}
	return err
}

// reserveThreads has the runtime make now the threads that it may want later, and keep them idle. They count toward a
// limit on processes, which children can use up, and the runtime aborts if it is refused one.
var reserveThreads = sync.OnceFunc(func() {
	const inSystemCalls = 4
	MakeThreads(runtime.GOMAXPROCS(0) + inSystemCalls)
})

// MakeThreads has the runtime make at least n threads.
func MakeThreads(n int) {
	var held, done sync.WaitGroup
	held.Add(n)
	for range n {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			held.Done()
			held.Wait()
		})
	}
	done.Wait()
}
