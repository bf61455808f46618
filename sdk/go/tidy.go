package worker

import (
	"fmt"
	"os"
	"sync"
	"syscall"
)

// closedFD is what Fd returns for a file that has been closed.
const closedFD = ^uintptr(0)

// restorer puts back what jobs change in the process, whenever none is running.
type restorer struct {
	dir     *os.File // the working directory; nil if it cannot be opened, as when it is not readable
	dirFD   uintptr
	streams [3]*os.File

	mu      sync.Mutex
	running int
}

// newRestorer takes the process as it is now for tidy.
func newRestorer() *restorer {
	h := &restorer{streams: [3]*os.File{os.Stdin, os.Stdout, os.Stderr}}
	dir, err := os.Open(".")
	if err == nil {
		h.dir, h.dirFD = dir, dir.Fd()
	}
	return h
}

func (h *restorer) enter() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.running++
}

// leave ends a job. It returns what it could not undo.
func (h *restorer) leave() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.running--
	for _, stream := range h.streams[1:] {
		if stream.Fd() == closedFD {
			return fmt.Errorf("a job closed %s", stream.Name())
		}
	}
	if h.running > 0 {
		return nil
	}
	for i, stream := range []**os.File{&os.Stdin, &os.Stdout, &os.Stderr} {
		if *stream != h.streams[i] {
			*stream = h.streams[i]
		}
	}
	if h.dir == nil {
		return nil
	}
	_, _, errno := syscall.RawSyscall(syscall.SYS_FCHDIR, h.dirFD, 0, 0) // cheaper than finding out whether it is needed
	if errno != 0 {
		return fmt.Errorf("the working directory cannot be entered again: %w", errno)
	}
	return nil
}
