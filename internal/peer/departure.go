package peer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wproto/wproto/internal/proc"
)

// WatchDeparture returns a context that ends once the client has gone: nobody reads the replies, and every line that it
// sent has been acted on. The end of the input alone does not show that. Call it before Serve.
func (s *Server) WatchDeparture() (context.Context, error) {
	fd, err := proc.Dup(s.stdout)
	if err != nil {
		return nil, fmt.Errorf("watch stdout: %w", err)
	}
	departed, depart := context.WithCancel(context.Background())
	go func() {
		defer proc.Close(fd)
		var err error = unix.EINTR
		for errors.Is(err, unix.EINTR) {
			_, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLHUP}}, -1)
		}
		for !s.handedOver() {
			time.Sleep(5 * time.Millisecond)
		}
		depart()
	}()
	return departed, nil
}

func (s *Server) handedOver() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ended && len(s.waiting) == 0 && !s.starting
}
