//go:build unix

package proc

import (
	"errors"
	"io"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Pipes makes n close-on-exec pipes, each as its read end and its write end, or none.
func Pipes(n int) ([][2]int, error) {
	var pipes [][2]int
	for range n {
		p, err := pipe()
		if err != nil {
			for _, p := range pipes {
				Close(p[:]...)
			}
			return nil, os.NewSyscallError("pipe", err)
		}
		pipes = append(pipes, p)
	}
	return pipes, nil
}

// Close closes descriptors.
func Close(fds ...int) {
	for _, fd := range fds {
		_ = syscall.Close(fd)
	}
}

// Inode returns the inode of the pipe at fd in decimal, or "" if there is no pipe.
func Inode(fd int) string { return inode(fd, syscall.S_IFIFO) }

// SocketInode is Inode for a socket.
func SocketInode(fd int) string { return inode(fd, syscall.S_IFSOCK) }

func inode(fd, kind int) string {
	var st syscall.Stat_t
	if syscall.Fstat(fd, &st) != nil || int(st.Mode&syscall.S_IFMT) != kind {
		return ""
	}
	return strconv.FormatUint(st.Ino, 10)
}

// end is this program's end of a pipe, which waits in the runtime's poller.
type end struct {
	file *os.File
	raw  syscall.RawConn
}

func newEnd(fd int) end {
	_ = syscall.SetNonblock(fd, true) // fails only for a closed descriptor
	file := os.NewFile(uintptr(fd), "pipe")
	raw, _ := file.SyscallConn()
	return end{file, raw}
}

// Close closes the pipe, and ends any wait on it.
func (e end) Close() error { return e.file.Close() }

// Source is a pipe from a process. One goroutine at a time reads it.
type Source struct {
	fd       int
	waits    end   // what the poller watches: the gate, or else the pipe
	gate     *gate // nil for a source that cannot be muted
	finished atomic.Bool
	growth   growth
	left     int // bytes that may still be read after Finish; -1 until Finish is noticed
}

// NewSource takes over the read end fd.
func NewSource(fd int) *Source { return &Source{fd: fd, waits: newEnd(fd), left: -1} }

// NewGatedSource is NewSource for a pipe that is worth a second descriptor, with which Mute has its effect.
// It closes fd if it fails.
func NewGatedSource(fd int) (*Source, error) {
	_ = syscall.SetNonblock(fd, true) // fails only for a closed descriptor
	g, err := newGate(fd)
	if err != nil {
		Close(fd)
		return nil, err
	}
	return &Source{fd: fd, waits: g.end, gate: g, left: -1}, nil
}

// Read does not wait: it returns 0 and no error if the pipe is empty.
func (s *Source) Read(p []byte) (int, error) {
	if s.left < 0 && s.finished.Load() {
		s.left = max(pipeCapacity(s.fd), 256<<10) // a terminal does not say
	}
	if s.left >= 0 {
		p = p[:min(len(p), s.left)]
	}
	n, err := quickRead(s.fd, p)
	switch {
	case n > 0:
		s.left -= min(n, max(s.left, 0))
	case s.left >= 0 || err != syscall.EAGAIN: //nolint:errorlint // a bare errno
		return 0, io.EOF
	}
	return n, nil
}

// Each calls read now and whenever more has come, until it returns false. Each call must empty the pipe.
func (s *Source) Each(read func() bool) {
	err := s.waits.raw.Read(func(uintptr) bool { return !read() })
	for err != nil && read() { // reads what Finish has left
	}
}

// Finish makes Read return what is in the pipe and then io.EOF, even if a stray descendant still holds the other end.
func (s *Source) Finish() {
	s.finished.Store(true)
	_ = s.waits.file.SetReadDeadline(time.Unix(0, 1))
}

// Mute keeps what comes from waking Each, so that the writer pays for no wake-up while another goroutine polls.
// What came while it was muted may never wake Each, so the poller must then empty the pipe.
func (s *Source) Mute(muted bool) {
	if s.gate != nil {
		s.gate.mute(muted)
	}
}

// Unread returns how many bytes are in the pipe.
func (s *Source) Unread() int { return unread(s.fd) }

// Grow makes the pipe hold more, if the system allows.
func (s *Source) Grow() { s.growth.grow(s.fd) }

// Close closes the pipe, once nothing reads it.
func (s *Source) Close() error {
	s.growth.release()
	if s.gate != nil {
		return s.gate.close()
	}
	return s.waits.Close()
}

// Sink is a pipe to a process. One goroutine at a time writes to it.
type Sink struct {
	end
	fd       int
	capacity int
	growth   growth
	closed   sync.Once

	// The arguments and results of tryFD, which is kept so that TryWrite allocates nothing.
	tryFD func(uintptr) bool
	data  []byte
	n     int
}

// NewSink takes over the write end fd.
func NewSink(fd int) *Sink {
	s := &Sink{end: newEnd(fd), fd: fd, capacity: pipeCapacity(fd)}
	s.tryFD = func(fd uintptr) bool {
		s.n, _ = quickWrite(int(fd), s.data)
		return true
	}
	return s
}

// Close ends any wait on the pipe, and returns once it is closed, whichever goroutine began that.
func (s *Sink) Close() (err error) {
	s.growth.release()
	s.closed.Do(func() { err = s.end.Close() })
	return err
}

// Capacity returns the number of bytes that the pipe held when it was made.
func (s *Sink) Capacity() int { return s.capacity }

// Grow makes the pipe hold more, if the system allows.
func (s *Sink) Grow() { s.growth.grow(s.fd) }

// Write does not touch p once the other side could have read it all, so a reply to p shows that p is free.
func (s *Sink) Write(p []byte) (n int, err error) {
	closed := s.raw.Write(func(fd uintptr) bool {
		for n < len(p) && err == nil {
			var written int
			written, err = quickWrite(int(fd), p[n:min(len(p), n+1<<20)])
			if n += written; errors.Is(err, syscall.EAGAIN) {
				err = nil
				return false
			}
		}
		return true
	})
	return n, errors.Join(closed, err)
}

// TryWrite writes as much of p as fits now. An error shows as a short count, and again in the next Write.
func (s *Sink) TryWrite(p []byte) int {
	s.data, s.n = p, 0
	_ = s.raw.Write(s.tryFD)
	s.data = nil
	return s.n
}

func unread(fd int) int {
	n, _ := unix.IoctlGetInt(fd, countUnread) // fails only for a closed descriptor
	return n
}

// Dup returns a close-on-exec copy of f's descriptor.
func Dup(f *os.File) (fd int, err error) {
	raw, err := f.SyscallConn()
	if err != nil {
		return 0, err
	}
	closed := raw.Control(func(own uintptr) { fd, err = unix.FcntlInt(own, unix.F_DUPFD_CLOEXEC, 0) })
	return fd, errors.Join(closed, err)
}

// Control calls f with the descriptor, unless it has been closed.
func (s *Sink) Control(f func(fd int)) { _ = s.raw.Control(func(fd uintptr) { f(int(fd)) }) }
