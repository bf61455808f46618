package job

import (
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"
)

// outputFile is where a job's output is appended.
type outputFile struct {
	path string

	mu       sync.Mutex
	file     *os.File
	deadline time.Time // for writes to a pipe or a terminal
	closed   bool
}

func (o *outputFile) openLocked() (err error) {
	o.file, err = os.OpenFile(o.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o666) // a FIFO must have a reader
	if err != nil {
		return fmt.Errorf("the job's output file: %w", err)
	}
	_ = o.file.SetWriteDeadline(o.deadline) // a regular file has none, and needs none
	return nil
}

// check opens the file. A regular one is closed again until the first write, so that a queued job holds no descriptor;
// closing a FIFO would end its reader's input.
func (o *outputFile) check() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err := o.openLocked(); err != nil {
		return err
	}
	if info, err := o.file.Stat(); err == nil && info.Mode()&os.ModeNamedPipe == 0 {
		o.closeLocked()
	}
	return nil
}

// append holds no lock while it writes, which can take for ever.
func (o *outputFile) append(data []byte) (err error) {
	o.mu.Lock()
	if o.file == nil && !o.closed {
		err = o.openLocked()
	}
	f := o.file
	o.mu.Unlock()
	if f != nil {
		_, err = f.Write(data)
	}
	return err
}

func (o *outputFile) setDeadline(at time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.deadline = at
	if o.file != nil {
		_ = o.file.SetWriteDeadline(at)
	}
}

// closeAfter closes the file once stopped is closed, or at once if that is nil.
func (o *outputFile) closeAfter(stopped <-chan struct{}) {
	if stopped == nil {
		o.close()
		return
	}
	go func() {
		<-stopped
		o.close()
	}()
}

func (o *outputFile) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	o.closeLocked()
}

func (o *outputFile) closeLocked() {
	if o.file != nil {
		_ = o.file.Close() // every write has reported its own error
		o.file = nil
	}
}
