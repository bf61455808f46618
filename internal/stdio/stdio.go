// Package stdio is a worker's end of the wire: this process's stdin and stdout, and the descriptors that a host offers
// beside them.
package stdio

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wproto/wproto/internal/conn"
	"github.com/wproto/wproto/internal/proc"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// Wire is what [Seize] has taken. It is a [conn.Transport].
type Wire struct {
	in, out *os.File
	poll    time.Duration
}

// Seize takes this process's stdin and stdout, which other code can then no longer reach. A read polls for that long
// before it sleeps, for as long as that pays.
func Seize(poll time.Duration) (*Wire, error) {
	in, out, err := proc.ClaimStdio()
	if err != nil {
		return nil, fmt.Errorf("take over stdin and stdout: %w", err)
	}
	return &Wire{in, out, poll}, nil
}

// Connect returns a connection on the wire.
func (w *Wire) Connect(limits protocol.Limits, service conn.Service) *conn.Conn {
	service.Transport = w
	return conn.NewWorker(conn.Streams{In: proc.NewPoller(w.in, w.poll), Out: proc.Output(w.out)}, limits.OrDefault(), service)
}

// Claim implements conn.Transport. It hides from children the descriptors that it finds to be the host's.
func (w *Wire) Claim(hello *wire.Hello) (capabilities []string) {
	offered := func(capability string) bool { return slices.Contains(hello.Capabilities, capability) }
	claim := func(fd int) bool { return proc.Claim(fd, proc.Inode(fd), hello.Inodes[fd]) }
	leadsToHost := func(fd, as int) bool { return hello.Inodes[as] != "" && proc.Inode(fd) == hello.Inodes[as] }

	tickets := claim(protocol.FDTickets)
	pipes := offered(protocol.CapPipes) && claim(protocol.FDIn) && claim(protocol.FDOut)
	bulk := pipes && offered(protocol.CapBlobs) &&
		proc.Claim(protocol.FDBulk, proc.SocketInode(protocol.FDBulk), hello.Inodes[protocol.FDBulk])
	output := pipes && leadsToHost(int(w.out.Fd()), 1) && leadsToHost(2, 2)
	for capability, has := range map[string]bool{
		protocol.CapTickets: tickets, protocol.CapPipes: pipes, protocol.CapBulk: bulk, protocol.CapOutput: output,
	} {
		if has {
			capabilities = append(capabilities, capability)
		}
	}
	return capabilities
}

// Open implements conn.Transport.
func (w *Wire) Open(capabilities []string) (streams conn.Streams) {
	if slices.Contains(capabilities, protocol.CapTickets) {
		streams.Ticket = func() uint64 { return proc.TakeTicket(protocol.FDTickets) }
	}
	if slices.Contains(capabilities, protocol.CapPipes) {
		_ = proc.ReleaseStdio(w.in, w.out) // at worst, prints go on reaching stderr
		streams.In = proc.NewPoller(os.NewFile(protocol.FDIn, "wire"), w.poll)
		streams.Out = proc.NewSink(protocol.FDOut)
	}
	if slices.Contains(capabilities, protocol.CapBulk) {
		socket := proc.NewSocket(protocol.FDBulk)
		streams.BulkIn, streams.BulkOut = socket, socket
	}
	return streams
}

// Hangup returns a channel that is closed once nobody reads stdout. The end of the input alone does not show that. It
// comes before the handshake.
func (w *Wire) Hangup() (<-chan struct{}, error) {
	fd, err := proc.Dup(w.out)
	if err != nil {
		return nil, fmt.Errorf("watch stdout: %w", err)
	}
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		defer proc.Close(fd)
		var err error = unix.EINTR
		for errors.Is(err, unix.EINTR) {
			_, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLHUP}}, -1)
		}
	}()
	return gone, nil
}
