//go:build unix

package proc

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const maxPenalty = 255

// Eager reads a worker's input. It polls for a moment first, since falling asleep and being woken takes longer than a
// lone caller's next job takes to come. Each miss doubles the number of reads that go without.
type Eager struct {
	file          *os.File
	spinFor       time.Duration
	poll          [1]unix.PollFd
	skip, penalty int
}

// NewEager returns an Eager on file that polls for spinFor.
func NewEager(file *os.File, spinFor time.Duration) *Eager {
	return &Eager{file: file, spinFor: spinFor, poll: [1]unix.PollFd{{Fd: int32(file.Fd()), Events: unix.POLLIN}}}
}

func (e *Eager) Read(p []byte) (int, error) {
	switch {
	case e.skip > 0:
		e.skip--
	case e.spin():
		e.penalty /= 2
	default:
		e.penalty = min(2*e.penalty+1, maxPenalty)
		e.skip = e.penalty
	}
	return e.file.Read(p)
}

func (e *Eager) spin() bool {
	const polite = 25 * time.Microsecond // from then on, a process that waits for this CPU gets it
	for began, spent := time.Now(), time.Duration(0); spent < e.spinFor; spent = time.Since(began) {
		if spent > polite {
			Yield()
		}
		if n, _ := unix.Poll(e.poll[:], 0); n > 0 {
			return true
		}
	}
	return false
}
