package proc

import (
	"io"
	"runtime"
	"syscall"
)

// gate is the pipe itself here, and cannot be muted.
type gate struct{ end }

func newGate(fd int) (*gate, error) { return &gate{newEnd(fd)}, nil }
func (*gate) mute(bool)             {}
func (g *gate) close() error        { return g.Close() }

// Yield lets other goroutines run.
func Yield() { runtime.Gosched() }

func quickRead(fd int, p []byte) (int, error) {
	return retry(func() (int, error) { return syscall.Read(fd, p) })
}

func quickWrite(fd int, p []byte) (int, error) {
	return retry(func() (int, error) { return syscall.Write(fd, p) })
}

// Beside makes no socket here.
func (*Source) Beside() (ours *Socket, in io.Reader, theirs int, err error) { return nil, nil, -1, nil }
