//go:build unix

package proc

import (
	"encoding/binary"
	"syscall"
)

const ticketSize = 8

// Tickets is the host's hold on both ends of a ticket pipe. No method blocks. It is not safe for concurrent use.
type Tickets struct {
	fds [2]int
	buf []byte

	unswept int // tickets issued since the pipe was last emptied
}

// NewTickets takes over a pipe. Its ends stay out of the runtime's poller, which each ticket would wake.
func NewTickets(fds [2]int) *Tickets {
	for _, fd := range fds {
		_ = syscall.SetNonblock(fd, true) // fails only for a closed descriptor
	}
	return &Tickets{fds: fds}
}

// Issue writes the n tickets from first upward, and returns how many of them fit.
func (t *Tickets) Issue(first uint64, n int) (issued int) {
	for issued < n {
		t.buf = t.buf[:0]
		for i := issued; i < n && len(t.buf) < atomicWrite; i++ {
			t.buf = binary.BigEndian.AppendUint64(t.buf, first+uint64(i))
		}
		if _, err := quickWrite(t.fds[1], t.buf); err != nil {
			break
		}
		issued += len(t.buf) / ticketSize
	}
	t.unswept += issued
	return issued
}

// TakeBack empties the pipe in one read, so that the worker cannot take a ticket from the middle, and returns the
// lowest ticket that was in it, or 0.
func (t *Tickets) TakeBack() uint64 {
	buf := make([]byte, min(t.unswept*ticketSize, pipeCapacity(t.fds[0])))
	t.unswept = 0
	if n, _ := quickRead(t.fds[0], buf); n < ticketSize {
		return 0
	}
	return binary.BigEndian.Uint64(buf)
}

// Close closes both ends.
func (t *Tickets) Close() { Close(t.fds[:]...) }

// TakeTicket is the worker's side: it reads one ticket from fd, or returns 0 if there is none.
func TakeTicket(fd int) uint64 {
	var buf [ticketSize]byte
	if n, _ := quickRead(fd, buf[:]); n < ticketSize {
		return 0
	}
	return binary.BigEndian.Uint64(buf[:])
}
