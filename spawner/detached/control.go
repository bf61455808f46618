package detached

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/wproto/wproto"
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

// converse runs talk on a connection to the job's supervisor, which the end of ctx breaks.
func (s *Store) converse(ctx context.Context, id string, talk func(net.Conn)) error {
	dir, err := s.find(id)
	if err != nil {
		return err
	}
	conn, err := dir.dial()
	if errors.Is(err, errGone) {
		return nil
	} else if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	talk(conn)
	_ = conn.Close()
	return nil
}

// Wait returns a job once it has its outcome and has stopped. If ctx ends first, Wait returns the job as it stands with
// ctx's error; that does not stop the job.
func (s *Store) Wait(ctx context.Context, id string) (Job, error) {
	for {
		job, err := s.Get(id)
		if err != nil || job.Done() {
			return job, err
		}
		if err = ctx.Err(); err == nil {
			err = s.converse(ctx, id, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
		}
		if err != nil {
			return job, err
		}
	}
}

// Cancel begins to stop a job, as [wproto.Job.Cancel] does. It fails with [wproto.ErrNotRunning] if the job has ended.
func (s *Store) Cancel(ctx context.Context, id string) error {
	return s.ask(ctx, id, wish{Cancel: true})
}

// Signal has the supervisor send sig to the job's process group, as [wproto.Job.Signal] does. It fails with
// [wproto.ErrNotRunning] if the job has ended, and so never reaches a process that has taken over its pid.
func (s *Store) Signal(ctx context.Context, id string, sig syscall.Signal) error {
	return s.ask(ctx, id, wish{Signal: sig})
}

func (s *Store) ask(ctx context.Context, id string, w wish) error {
	job, err := s.Get(id)
	if err != nil {
		return err
	} else if job.Done() {
		return wproto.ErrNotRunning
	}
	var v verdict
	answered := false
	err = s.converse(ctx, id, func(conn net.Conn) {
		answered = json.NewEncoder(conn).Encode(w) == nil && json.NewDecoder(conn).Decode(&v) == nil
	})
	switch {
	case err != nil:
		return err
	case !answered && ctx.Err() != nil:
		return ctx.Err()
	case !answered || v.NotRunning:
		return wproto.ErrNotRunning
	case v.Error != "":
		return errors.New(v.Error)
	}
	return nil
}
