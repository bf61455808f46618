package spawner

import (
	"bytes"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/proc"
	"github.com/wproto/wproto/internal/proc/terminal"
)

// commandIO is a command's stdin, stdout and stderr.
type commandIO struct {
	theirs   [3]int // the command's ends
	toClose  []int
	outputs  []*output
	stdin    *proc.Sink // nil if there is nothing to write
	source   io.Reader
	terminal bool
	resize   <-chan wproto.Size
	ended    chan struct{}
	readers  sync.WaitGroup
}

func (c *command) connect(notes *notes) (*commandIO, error) {
	s := &commandIO{terminal: c.Terminal != nil, source: bytes.NewReader(c.Stdin), ended: make(chan struct{})}
	var live io.Reader
	if c.input != nil {
		live, s.resize = c.input.Stdin, c.input.Resize
	}
	if live != nil {
		s.source = io.MultiReader(s.source, live)
	}
	ours, err := s.open(c, live)
	if err != nil {
		return nil, err
	}
	for i, fd := range ours {
		o := &output{name: []string{"stdout", "stderr"}[i], notes: notes, source: proc.NewSource(fd)}
		s.outputs = append(s.outputs, o)
		if c.output {
			o.owner = newJobOutput(c.job, wproto.StdoutUpdate+wproto.UpdateKind(i), func(int) {})
		}
	}
	return s, nil
}

// open makes the descriptors, and returns those that output is read from.
func (s *commandIO) open(c *command, live io.Reader) (ours []int, err error) {
	const read, write = 0, 1
	if s.terminal {
		out, in, theirs, err := terminal.Open(c.Terminal.Rows, c.Terminal.Cols)
		if err != nil {
			return nil, err
		}
		s.theirs, s.toClose, s.stdin = [3]int{theirs, theirs, theirs}, []int{theirs}, proc.NewSink(in)
		return []int{out}, nil
	}
	p, err := proc.Pipes(3)
	if err != nil {
		return nil, err
	}
	s.theirs = [3]int{p[0][read], p[1][write], p[2][write]}
	s.toClose = slices.Clone(s.theirs[:])
	if file, ok := live.(*os.File); ok && len(c.Stdin) == 0 {
		if fd, err := proc.Dup(file); err == nil {
			s.toClose = append(s.toClose, fd)
			if terminal.Shareable(fd) {
				s.theirs[0], live = fd, nil
			}
		}
	}
	if live == nil && len(c.Stdin) == 0 {
		proc.Close(p[0][write])
	} else {
		s.stdin = proc.NewSink(p[0][write])
	}
	return []int{p[1][read], p[2][read]}, nil
}

func (s *commandIO) handedOver() { proc.Close(s.toClose...) }

func (s *commandIO) flow(pid int) {
	for _, o := range s.outputs {
		o.pid = pid
		s.readers.Go(o.drain)
	}
	if s.stdin != nil {
		go s.feed()
	}
	if s.terminal && s.resize != nil {
		s.readers.Go(s.followSize)
	}
}

func (s *commandIO) feed() {
	_, _ = io.Copy(s.stdin, s.source) // a command need not read its input
	if !s.terminal {
		_ = s.stdin.Close()
		return
	}
	_, _ = s.stdin.Write([]byte{4, 4}) // Ctrl-D: once to end a line that has no LF, and once for the end of input
}

func (s *commandIO) followSize() {
	for {
		select {
		case size, ok := <-s.resize:
			if !ok {
				return
			}
			s.stdin.Control(func(fd int) { terminal.Resize(fd, size.Rows, size.Cols) })
		case <-s.ended:
			return
		}
	}
}

// finish reads what the command left, and returns the end of its stderr.
func (s *commandIO) finish() string {
	close(s.ended)
	for _, o := range s.outputs {
		o.finish()
	}
	s.readers.Wait()
	return s.outputs[len(s.outputs)-1].tail()
}

func (s *commandIO) close() {
	for _, o := range s.outputs {
		_ = o.source.Close()
	}
	if s.stdin != nil {
		_ = s.stdin.Close() // it may be closed already
	}
}
