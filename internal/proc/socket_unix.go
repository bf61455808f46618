//go:build unix

package proc

import (
	"errors"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Socket is one end of a pair that carries large blobs. Unlike a pipe, it lets both sides copy at once, and it holds
// memory only while bytes are on their way. It stays out of the runtime's poller, which each piece would wake.
type Socket struct {
	file *os.File
	raw  syscall.RawConn
}

// NewSocket takes over fd, which must be blocking.
func NewSocket(fd int) *Socket {
	file := os.NewFile(uintptr(fd), "socket")
	raw, _ := file.SyscallConn()
	return &Socket{file, raw}
}

// Read waits for bytes.
func (s *Socket) Read(p []byte) (int, error) { return s.file.Read(p) }

// Write does not touch p once the other side could have read it all, so a reply to p shows that p is free.
func (s *Socket) Write(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		var sent int
		sent, err = s.send(p[n:], 0)
		n += sent
	}
	return n, err
}

// TryWrite writes as much of p as fits now. An error shows as a short count, and again in the next Write.
func (s *Socket) TryWrite(p []byte) int {
	n, _ := s.send(p, unix.MSG_DONTWAIT)
	return n
}

func (s *Socket) send(p []byte, flags int) (n int, err error) {
	closed := s.raw.Control(func(fd uintptr) {
		n, err = retry(func() (int, error) { return unix.SendmsgN(int(fd), p, nil, nil, flags) })
	})
	return n, errors.Join(closed, err)
}

// Finish ends any Write, and makes reads return what has come and then io.EOF, even if a stray descendant still holds
// the other end.
func (s *Socket) Finish() {
	_ = s.raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_RDWR) })
}

// Close closes the socket, and ends any wait on it.
func (s *Socket) Close() error {
	s.Finish()
	return s.file.Close()
}

// Output returns file, with a TryWrite if it is a socket. Its mode is left alone, since another process may share it.
func Output(file *os.File) io.WriteCloser {
	if info, err := file.Stat(); err != nil || info.Mode()&os.ModeSocket == 0 {
		return file
	}
	raw, _ := file.SyscallConn()
	return socketFile{file, &Socket{file, raw}}
}

type socketFile struct {
	*os.File
	socket *Socket
}

func (f socketFile) TryWrite(p []byte) int { return f.socket.TryWrite(p) }
