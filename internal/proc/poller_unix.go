//go:build unix

package proc

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const maxPenalty = 255

// Poller reads a worker's input. It polls for a moment first, since falling asleep and being woken takes longer than a
// lone caller's next job takes to come. Each miss doubles the number of reads that go without.
type Poller struct {
	file          *os.File
	pollFor       time.Duration
	fds           [1]unix.PollFd
	skip, penalty int
}

// NewPoller returns a Poller on file that polls for pollFor.
func NewPoller(file *os.File, pollFor time.Duration) *Poller {
	return &Poller{file: file, pollFor: pollFor, fds: [1]unix.PollFd{{Fd: int32(file.Fd()), Events: unix.POLLIN}}}
}

func (r *Poller) Read(p []byte) (int, error) {
	switch {
	case r.skip > 0:
		r.skip--
	case r.poll():
		r.penalty /= 2
	default:
		r.penalty = min(2*r.penalty+1, maxPenalty)
		r.skip = r.penalty
	}
	for {
		n, err := r.file.Read(p)
		if !errors.Is(err, unix.EAGAIN) {
			return n, err
		}
		// The file is a socket with a receive timeout, which is not the end of input (STOP-3).
		_, _ = unix.Poll(r.fds[:], -1) // if interrupted, the next read comes back here
	}
}

func (r *Poller) poll() bool {
	const polite = 25 * time.Microsecond // from then on, a process that waits for this CPU gets it
	for began, spent := time.Now(), time.Duration(0); spent < r.pollFor; spent = time.Since(began) {
		if spent > polite {
			Yield()
		}
		if n, _ := unix.Poll(r.fds[:], 0); n > 0 {
			return true
		}
	}
	return false
}
