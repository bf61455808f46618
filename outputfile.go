package wproto

import (
	"fmt"
	"os"
	"sync"
	"syscall"
)

// outputFile is opened at the first write, so that a queued job holds no descriptor.
type outputFile struct {
	path string

	mu     sync.Mutex
	file   *os.File
	closed bool
}

func (o *outputFile) open() (*os.File, error) {
	f, err := os.OpenFile(o.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o666) // a FIFO must have a reader
	if err != nil {
		return nil, fmt.Errorf("the job's output file: %w", err)
	}
	return f, nil
}

func (o *outputFile) check() error {
	f, err := o.open()
	if err != nil {
		return err
	}
	return f.Close()
}

func (o *outputFile) append(data []byte) (err error) {
	o.mu.Lock()
	if o.file == nil && !o.closed {
		o.file, err = o.open()
	}
	f := o.file
	o.mu.Unlock()
	if f != nil {
		_, err = f.Write(data)
	}
	return err
}

func (o *outputFile) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed = true; o.file != nil {
		_ = o.file.Close() // every write has reported its own error
		o.file = nil
	}
}
