package proc

import (
	"os"
	"os/signal"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// liveGroups has a key for each group whose leader has not been reaped.
var liveGroups sync.Map

// adoptsOrphans reports whether processes that lose their parent pass to this program, as they do to a container's
// first. If so, it starts reaping those of its groups. Any other child is the program's own affair.
var adoptsOrphans = sync.OnceValue(func() bool {
	var subreaper int32
	_, _, _ = syscall.Syscall(syscall.SYS_PRCTL, unix.PR_GET_CHILD_SUBREAPER, uintptr(unsafe.Pointer(&subreaper)), 0)
	if os.Getpid() != 1 && subreaper == 0 {
		return false
	}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go reapForEver(exits)
	return true
})

func reapForEver(exits <-chan os.Signal) {
	for range exits {
		for _, pid := range children(os.Getpid()) {
			group, _ := syscall.Getpgid(pid)
			if _, ours := liveGroups.Load(group); ours && pid != group {
				_, _ = syscall.Wait4(pid, nil, syscall.WNOHANG, nil)
			}
		}
	}
}

// reapGroup reaps what is left of a group that has been killed, and whose leader has been reaped.
func reapGroup(group int) {
	for {
		if _, err := retry(func() (int, error) { return syscall.Wait4(-group, nil, 0, nil) }); err != nil {
			return
		}
	}
}
