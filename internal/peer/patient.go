package peer

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wproto/wproto/internal/proc"
)

// patient reads a stdin that may be a socket with a receive timeout, which is not the end of input (STOP-3).
type patient struct {
	eager *proc.Eager
	fd    int32
}

func newPatient(stdin *os.File, spinFor time.Duration) patient {
	return patient{eager: proc.NewEager(stdin, spinFor), fd: int32(stdin.Fd())}
}

func (r patient) Read(p []byte) (int, error) {
	for {
		n, err := r.eager.Read(p)
		if err == nil || !errors.Is(err, unix.EAGAIN) {
			return n, err
		}
		_, _ = unix.Poll([]unix.PollFd{{Fd: r.fd, Events: unix.POLLIN}}, -1) // if interrupted, the next read comes back here
	}
}
