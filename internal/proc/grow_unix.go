//go:build unix

package proc

import (
	"sync"
	"sync/atomic"
)

const (
	grownSize = 1 << 20
	// mostGrown keeps this program to a quarter of the pipe memory that Linux allows a user by default. Past that
	// allowance, all the user's new pipes are tiny.
	mostGrown = 16
)

var grownPipes atomic.Int32

// growth is one pipe's share of that allowance. The zero value has none.
type growth struct {
	mu            sync.Mutex
	grown, closed bool
}

// grow makes the pipe at fd hold more, if the allowance has room.
func (g *growth) grow(fd int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.grown || g.closed {
		return
	}
	if grownPipes.Add(1) > mostGrown {
		grownPipes.Add(-1)
		return
	}
	g.grown = true
	resizePipe(fd, grownSize)
}

// release gives the share back, before the pipe is closed.
func (g *growth) release() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.grown {
		grownPipes.Add(-1)
	}
	g.grown, g.closed = false, true
}
