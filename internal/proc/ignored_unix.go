//go:build unix

package proc

import (
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// restorable are the signals that nohup and a shell's & leave ignored. The runtime ignores them again once they are no
// longer caught, which it does for no other.
var restorable = struct {
	sync.Mutex
	ignored map[syscall.Signal]bool // sticky, since the runtime forgets once they have been caught
}{ignored: map[syscall.Signal]bool{syscall.SIGHUP: false, syscall.SIGINT: false}}

// catchIgnored discards those signals by catching them, until restore is called. A child inherits the ignoring of a
// signal, and could then never be sent it, but does not inherit a handler.
func catchIgnored() (restore func()) {
	discard := make(chan os.Signal, 1)
	restorable.Lock()
	defer restorable.Unlock()
	for sig, ignored := range restorable.ignored {
		if ignored || signal.Ignored(sig) {
			restorable.ignored[sig] = true
			signal.Notify(discard, sig)
		}
	}
	return func() { signal.Stop(discard) }
}

// ChildrenIgnore reports whether the processes that this program starts are born ignoring sig.
func ChildrenIgnore(sig syscall.Signal) bool {
	return signal.Ignored(sig) && sig != syscall.SIGHUP && sig != syscall.SIGINT
}
