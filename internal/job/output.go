package job

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/wproto/wproto/protocol"
)

// Output says where what a job prints goes.
type Output struct {
	Live    bool   // to its reader, as updates
	Capture int    // to memory, up to this many bytes of each stream
	File    string // to the end of this file
}

// Fault is why a job's output could not be kept. The job is cancelled, and the fault takes its outcome's place.
type Fault struct {
	Code    int
	Message string
}

// SetOutput comes before the first Push, and fails if the file cannot be opened. That is closed once the job has stopped.
func (s *State[O]) SetOutput(output Output) error {
	if output.File != "" {
		s.file = &outputFile{path: output.File}
		if err := s.file.check(); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.feedLocked().output = &output
	return nil
}

// Captured returns what has been captured so far.
func (s *State[O]) Captured() (stdout, stderr []byte) {
	if other := s.follows.Load(); other != nil {
		return other.Captured()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.feedLocked()
	return f.captured[0], f.captured[1]
}

// StopWritingAt bounds how long a job that is being stopped can wait for the reader of its output file.
func (s *State[O]) StopWritingAt(deadline time.Time) {
	if s.file != nil {
		s.file.setDeadline(deadline)
	}
}

// appendToFile holds no lock while it writes.
func (s *State[O]) appendToFile(data []byte) {
	err := s.file.append(data)
	if err == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		s.failLocked(protocol.CodeCancelled, "job cancelled while its output file was not being read")
	} else {
		s.failLocked(protocol.CodeInternal, err.Error())
	}
}

func (s *State[O]) captureLocked(u protocol.Update) {
	limit := s.feed.output.Capture
	if limit == 0 {
		return
	}
	stream := &s.feed.captured[u.Kind-protocol.StdoutUpdate]
	room := limit - len(*stream)
	*stream = append(*stream, u.Data[:min(len(u.Data), room)]...)
	if len(u.Data) > room {
		s.failLocked(protocol.CodeResultTooLarge, fmt.Sprintf("the job's output is over the capture limit of %d bytes", limit))
	}
}

func (s *State[O]) failLocked(code int, message string) {
	if s.fault == nil && !s.Finished() {
		s.fault = &Fault{code, message}
		go s.control.Cancel()
	}
}
