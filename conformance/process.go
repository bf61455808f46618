package conformance

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wproto/wproto/internal/proc"
	"github.com/wproto/wproto/protocol"
)

// layout is how a worker's descriptors are set up.
type layout int

const (
	allPipes  layout = iota // descriptors 0 to 6
	stdioOnly               // nothing above 2, as behind ssh
	sockets                 // stdin and stdout are sockets, and a read of stdin soon times out
)

const socketTimeout = 10 * time.Millisecond

// process is a worker and the suite's ends of its descriptors. One goroutine drives it by calling pump, so what the
// worker has written at any moment can be known exactly.
type process struct {
	*proc.Process
	ends     [7]int // by the worker's number; -1 once closed
	spare    [6]int // copies of the worker's ends of descriptors 3 and 4, to see what it has left unread
	inodes   map[int]string
	received [7][]byte
	unsent   []byte
	target   int // the descriptor that unsent is for
	in, out  int // the worker's numbers for the wire
	exited   chan proc.Exit
	exit     *proc.Exit // set once the worker has exited and all that it wrote is in received
}

func start(spec proc.Spec, how layout) (*process, error) {
	pairs, err := connect(how)
	if err != nil {
		return nil, err
	}
	p := &process{inodes: map[int]string{}, out: 1, exited: make(chan proc.Exit, 1), spare: [6]int{-1, -1, -1, -1, -1, -1}}
	var theirs []int
	for fd, pair := range pairs {
		if fd == 1 || fd == 2 || fd == protocol.FDOut {
			pair[0], pair[1] = pair[1], pair[0]
		}
		theirs, p.ends[fd] = append(theirs, pair[0]), pair[1]
		_ = syscall.SetNonblock(pair[1], true) // fails only for a closed descriptor
		if inode := proc.Inode(pair[0]); fd > 0 && inode != "" {
			p.inodes[fd] = inode
		}
	}
	p.inodes[protocol.FDBulk] = proc.SocketInode(theirs[protocol.FDBulk])
	_ = syscall.SetNonblock(theirs[protocol.FDTickets], true)
	copy(p.spare[protocol.FDTickets:], theirs[protocol.FDTickets:protocol.FDOut])
	defer proc.Close(theirs[0], theirs[1], theirs[2], theirs[protocol.FDOut], theirs[protocol.FDBulk])
	if how == stdioOnly {
		theirs = theirs[:3]
	}
	p.Process, err = proc.Start(spec, theirs...)
	if err != nil {
		p.release()
		return nil, err
	}
	go func() { p.exited <- p.Wait() }()
	return p, nil
}

// connect makes a pair of ends for each descriptor, or none.
func connect(how layout) ([][2]int, error) {
	var pairs [][2]int
	for fd := range protocol.FDBulk + 1 {
		var made [][2]int
		var err error
		switch {
		case fd == protocol.FDBulk:
			made, err = socketPair(0)
		case fd < 2 && how == sockets:
			made, err = socketPair(socketTimeout)
		default:
			made, err = proc.Pipes(1)
		}
		if err != nil {
			for _, pair := range pairs {
				proc.Close(pair[:]...)
			}
			return nil, err
		}
		pairs = append(pairs, made...)
	}
	return pairs, nil
}

// socketPair is like proc.Pipes(1). A read of the first end times out after limit, unless that is 0.
func socketPair(limit time.Duration) ([][2]int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	syscall.CloseOnExec(pair[0])
	syscall.CloseOnExec(pair[1])
	timeval := syscall.NsecToTimeval(limit.Nanoseconds())
	_ = syscall.SetsockoptTimeval(pair[0], syscall.SOL_SOCKET, syscall.SO_RCVTIMEO, &timeval) // valid on any socket
	return [][2]int{pair}, nil
}

// pump waits up to a few milliseconds for a descriptor to be ready, and moves what it can in each direction.
func (p *process) pump() {
	polls := []unix.PollFd{{Fd: -1, Events: unix.POLLOUT}}
	if len(p.unsent) > 0 {
		polls[0].Fd = int32(p.ends[p.target])
	}
	for _, fd := range []int{1, 2, protocol.FDOut} {
		polls = append(polls, unix.PollFd{Fd: int32(p.ends[fd]), Events: unix.POLLIN})
	}
	_, _ = unix.Poll(polls, 4) // an interruption is an early return
	if len(p.unsent) > 0 {
		n, _ := syscall.Write(p.ends[p.target], p.unsent) // a worker that reads no more shows by its exit or its silence
		p.unsent = p.unsent[max(n, 0):]
	}
	select {
	case exit := <-p.exited:
		p.exit = &exit
	default:
	}
	p.drain()
}

// drain reads what the worker has written so far. Like a host, it leaves the bulk socket until a line names blobs.
func (p *process) drain() {
	for _, fd := range []int{1, 2, protocol.FDOut} {
		p.read(fd)
	}
}

// read takes what has come on a descriptor, up to more than any pipe holds.
func (p *process) read(fd int) {
	var buf [64 << 10]byte
	for range 32 {
		n, err := syscall.Read(p.ends[fd], buf[:])
		if n == 0 && err == nil {
			p.close(fd)
		}
		if n <= 0 {
			return
		}
		p.received[fd] = append(p.received[fd], buf[:n]...)
	}
}

// widen makes the worker's input hold more, so that a busy machine need not switch between the two so often.
func (p *process) widen() {
	if fd, err := unix.FcntlInt(uintptr(p.ends[p.in]), unix.F_DUPFD_CLOEXEC, 0); err == nil {
		sink := proc.NewSink(fd)
		sink.Grow()
		sink.Close()
	}
}

// unread takes what is waiting for the worker on descriptor 3 or 4.
func (p *process) unread(fd int) []byte {
	buf := make([]byte, 4096)
	_ = syscall.SetNonblock(p.spare[fd], true)
	n, _ := syscall.Read(p.spare[fd], buf)
	return buf[:max(n, 0)]
}

func (p *process) close(fd int) {
	proc.Close(p.ends[fd])
	p.ends[fd] = -1
}

// stop kills the worker if it is still there, and frees everything.
func (p *process) stop() {
	if p.exit == nil {
		p.Kill()
		<-p.exited
		p.drain()
	}
	p.release()
}

func (p *process) release() {
	proc.Close(p.ends[:]...)
	proc.Close(p.spare[:]...)
}
