package spawner

import (
	"bytes"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/proc"
	"github.com/wproto/wproto/internal/runner"
)

const longestLogLine = 8 << 10

// output logs one of a worker's streams line by line, and keeps its end for the report of a crash.
type output struct {
	name   string
	pid    int
	source *proc.Source
	notes  *notes

	mu      sync.Mutex
	partial []byte // a line that has not ended yet
	last    lastWords
	buf     []byte
	owner   *jobOutput // takes the stream in the log's place
	exited  bool
}

// drain reads the stream to its end.
func (o *output) drain() {
	o.source.Each(func() bool {
		for {
			o.mu.Lock()
			n, err := o.read()
			owner := o.owner
			o.mu.Unlock()
			if n == 0 {
				return err == nil
			}
			if owner != nil {
				owner.await()
			}
		}
	})
	o.mu.Lock()
	defer o.mu.Unlock()
	o.logPartial()
}

// read reads once, with mu held.
func (o *output) read() (int, error) {
	if o.buf == nil {
		o.buf = make([]byte, 1<<10)
	}
	n, err := o.source.Read(o.buf)
	if n == len(o.buf) && n < 64<<10 { // most streams stay quiet, and need no more
		defer func() { o.buf = make([]byte, 64<<10) }()
	}
	o.last.add(o.buf[:n])
	if n > 0 && (o.owner == nil || !o.owner.write(o.buf[:n])) {
		o.log(o.buf[:n])
	}
	return n, err
}

// lend gives what is printed from now on to a job, or with nil to the log. What is in the pipe goes to the last owner.
func (o *output) lend(job *runner.Driver, kind wproto.UpdateKind, held func(int)) {
	const largestPipe = 1 << 20 // a descendant may print without end
	o.mu.Lock()
	defer o.mu.Unlock()
	for total, n := 0, 1; n > 0 && total <= largestPipe; total += n {
		n, _ = o.read() // drain meets the same error
	}
	o.logPartial()
	if o.owner != nil {
		o.owner.end()
	}
	o.owner = nil
	if job != nil && !o.exited {
		o.owner = newJobOutput(job, kind, held)
	}
}

// finish has drain read what is left without waiting for anyone.
func (o *output) finish() {
	o.source.Finish()
	o.mu.Lock()
	defer o.mu.Unlock()
	o.exited = true
	if o.owner != nil {
		o.owner.end()
	}
}

// line takes a line that the link has read.
func (o *output) line(line []byte) {
	o.write(line)
	o.write([]byte("\n"))
}

func (o *output) write(data []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.last.add(data)
	o.log(data)
}

func (o *output) log(data []byte) {
	for len(data) > 0 {
		piece, _, ended := bytes.Cut(data[:min(len(data), longestLogLine-len(o.partial))], []byte("\n"))
		o.partial, data = append(o.partial, piece...), data[len(piece):]
		if ended {
			data = data[1:]
		}
		if ended || len(o.partial) == longestLogLine {
			o.logPartial()
		}
	}
}

func (o *output) logPartial() {
	if line := bytes.TrimRight(o.partial, " \t\r"); len(line) > 0 {
		o.notes.log(hclog.Info, "worker output", "pid", o.pid, o.name, string(line))
	}
	o.partial = o.partial[:0]
}

// tail returns the end of the stream.
func (o *output) tail() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.last.String()
}
