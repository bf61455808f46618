package detached

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// errGone means that no supervisor listens on a job's socket.
var errGone = errors.New("the supervisor has gone")

// answering is held for reading while a wish is answered, so that a job which it ends cannot exit ahead of the verdict.
var answering sync.RWMutex

// wish is what a client writes to the socket. One that writes nothing is waiting for the supervisor to exit.
type wish struct {
	Cancel bool
	Signal syscall.Signal
}

// verdict answers a wish.
type verdict struct {
	NotRunning bool
	Error      string
}

// atSocket calls f with the address of the job's socket. An address holds about 100 bytes, so on Linux it leads through
// a descriptor of the directory.
func atSocket[T any](d jobDir, f func(*net.UnixAddr) (T, error)) (none T, _ error) {
	if runtime.GOOS == "linux" {
		dir, err := os.Open(string(d))
		if err != nil {
			return none, err
		}
		defer func() { _ = dir.Close() }()
		d = jobDir(fmt.Sprintf("/proc/self/fd/%d", dir.Fd()))
	}
	return f(&net.UnixAddr{Net: "unix", Name: d.file("control")})
}

func (d jobDir) dial() (*net.UnixConn, error) {
	conn, err := atSocket(d, func(addr *net.UnixAddr) (*net.UnixConn, error) { return net.DialUnix("unix", nil, addr) })
	if errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ENOENT) {
		return nil, errGone
	}
	return conn, err
}

// listen opens the job's socket for the rest of the process's life, and has grant answer each wish.
func (d jobDir) listen(grant func(wish) verdict) error {
	socket, err := atSocket(d, func(addr *net.UnixAddr) (*net.UnixListener, error) { return net.ListenUnix("unix", addr) })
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
				var w wish
				if json.NewDecoder(conn).Decode(&w) == nil {
					answering.RLock()
					defer answering.RUnlock()
					_ = json.NewEncoder(conn).Encode(grant(w)) // the client may have left
				}
				_ = conn.Close()
			}()
		}
	}()
	return nil
}
