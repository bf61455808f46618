package detached

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"syscall"
	"time"
)

// errUnreachable means that nothing listens on a job's socket: its supervisor has gone, or is on another machine.
var errUnreachable = errors.New("the job's supervisor cannot be reached from this machine")

// wish is what a client writes to the socket. One that writes nothing is waiting for the job to end.
type wish struct {
	Cancel bool
	Signal syscall.Signal
}

// verdict answers a wish.
type verdict struct {
	NotRunning bool
	Error      string
}

// atSocket calls f with the address of a job's socket. An address holds about 100 bytes, so on Linux it leads through
// a descriptor of the directory.
func atSocket[T any](d jobDir, name string, f func(*net.UnixAddr) (T, error)) (none T, _ error) {
	if runtime.GOOS == "linux" {
		dir, err := os.Open(string(d))
		if err != nil {
			return none, err
		}
		defer func() { _ = dir.Close() }()
		d = jobDir(fmt.Sprintf("/proc/self/fd/%d", dir.Fd()))
	}
	return f(&net.UnixAddr{Net: "unix", Name: d.file(name)})
}

func (d jobDir) dial(name string) (*net.UnixConn, error) {
	conn, err := atSocket(d, name, func(addr *net.UnixAddr) (*net.UnixConn, error) { return net.DialUnix("unix", nil, addr) })
	if errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ENOENT) {
		return nil, errUnreachable
	}
	return conn, err
}

// listen opens a socket for the rest of the process's life. It gives each connection to serve, and then closes it.
func (d jobDir) listen(name string, serve func(net.Conn)) error {
	socket, err := atSocket(d, name, func(addr *net.UnixAddr) (*net.UnixListener, error) { return net.ListenUnix("unix", addr) })
	if err != nil {
		return err
	}
	go func() {
		for {
			conn, err := socket.Accept()
			if err != nil {
				time.Sleep(100 * time.Millisecond) // out of descriptors, until a client leaves
				continue
			}
			go func() {
				serve(conn)
				_ = conn.Close()
			}()
		}
	}()
	return nil
}
