package spawner

import (
	"bytes"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/wproto/wproto/internal/proc"
)

const (
	longestLogLine = 8 << 10
	tailSize       = 4 << 10
)

// output logs one of a worker's streams line by line, and keeps its end for the report of a crash.
type output struct {
	name   string
	pid    int
	source *proc.Source
	notes  *notes

	mu      sync.Mutex
	partial []byte // a line that has not ended yet
	last    []byte
}

// drain reads the stream to its end.
func (o *output) drain() {
	buf := make([]byte, longestLogLine)
	o.source.Each(func() bool {
		for {
			n, err := o.source.Read(buf)
			if n == 0 {
				return err == nil
			}
			o.write(buf[:n])
		}
	})
	o.mu.Lock()
	defer o.mu.Unlock()
	o.logPartial()
}

// line takes a line that the link has read.
func (o *output) line(line []byte) {
	o.write(line)
	o.write([]byte("\n"))
}

func (o *output) write(data []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.last = keepTail(o.last, data)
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
	return string(o.last)
}

// keepTail appends data to tail, and drops all but the last tailSize bytes.
func keepTail(tail, data []byte) []byte {
	data = data[max(len(data)-tailSize, 0):]
	excess := max(len(tail)+len(data)-tailSize, 0)
	return append(tail[:copy(tail, tail[excess:])], data...)
}
