package main

import (
	"io"
	"strconv"
	"sync"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/protocol"
)

// linger is the longest that a line waits in the buffer for others to join it.
const linger = 20 * time.Millisecond

// output writes map's outcomes, in whole lines.
type output struct {
	to     io.Writer
	broken func() // called at the first failed write

	mu       sync.Mutex
	progress *progress
	buf      []byte
	timer    *time.Timer // set from a write until linger has passed
	err      error
}

func newOutput(to io.Writer, progress *progress, broken func()) *output {
	return &output{to: to, progress: progress, broken: broken}
}

func (o *output) write(line inputLine, outcome wproto.Outcome) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.progress.count(outcome.Status(), line.end)
	if o.buf = appendOutcome(o.buf, line.number, outcome); len(o.buf) >= bufferSize {
		o.flush()
	}
	if o.timer == nil {
		o.timer = time.AfterFunc(linger, o.catchUp)
	}
}

func (o *output) catchUp() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.timer != nil { // not closed meanwhile
		o.timer = nil
		o.flush()
		o.progress.draw()
	}
}

func (o *output) flush() {
	if o.err == nil && len(o.buf) > 0 {
		if _, o.err = o.to.Write(o.buf); o.err != nil {
			o.broken()
		}
	}
	o.buf = o.buf[:0]
}

// close writes what is left, removes the progress bar, and returns the first write error.
func (o *output) close() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.timer = nil
	o.progress.erase()
	o.flush()
	return o.err
}

func appendOutcome(dst []byte, line int64, outcome wproto.Outcome) []byte {
	dst = strconv.AppendInt(append(dst, `{"line":`...), line, 10)
	dst = append(append(dst, `,"status":"`...), outcome.Status()...)
	if outcome.Error == nil {
		dst = append(append(dst, `","result":`...), outcome.Result.JSON()...)
	} else {
		encoded, _ := protocol.Encode(outcome.Reply().Error) // a reply's error always encodes
		dst = append(append(dst, `","error":`...), encoded.JSON()...)
	}
	return append(dst, "}\n"...)
}
