package jobfile

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"sync/atomic"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/peer"
	"github.com/wproto/wproto/protocol"
)

const bufferSize = 64 << 10

// input turns the lines of a file into the params of a Map.
type input struct {
	written Written        // the lines to pass over
	lines   chan inputLine // one for each params value, in the same order
	err     error          // why the input ended early; valid once params has returned

	format
	at      inputLine // the last line read
	begun   bool      // a line that is not blank has been read
	ended   bool
	pipe    *io.PipeReader
	reader  *bufio.Reader
	stopped atomic.Bool
}

// format says how to read a line.
type format struct {
	parse paramsParser
	json  bool
	limit int
}

// inputLine is where a job came from.
type inputLine struct {
	number  int64
	end     int64         // offset of the next line
	refusal *wproto.Error // the outcome of a line that is not a job
	job     *wproto.Job   // only if its output is captured
}

// refused holds a bad line's place in a Map. It has no JSON form, so no job runs for it.
type refused struct{}

func (refused) MarshalJSON() ([]byte, error) { return nil, errors.ErrUnsupported }

func newInput(src io.Reader, f format, window int) *input {
	// A read of stdin cannot be interrupted, and a read of this pipe can.
	pipe, feed := io.Pipe()
	go func() {
		_, err := io.Copy(feed, src)
		feed.CloseWithError(err)
	}()
	decoded := transform.NewReader(bufio.NewReaderSize(pipe, bufferSize), unicode.BOMOverride(transform.Nop))
	return &input{
		lines:  make(chan inputLine, 2*window+2),
		format: f, pipe: pipe, reader: bufio.NewReaderSize(decoded, bufferSize),
	}
}

// stop makes params return, even while it waits for input.
func (in *input) stop() {
	in.stopped.Store(true)
	in.pipe.Close()
}

// params yields a value for each line that is not blank and has no outcome yet.
func (in *input) params(yield func(any) bool) {
	for data, ok := in.next(); ok; data, ok = in.next() {
		line := in.at
		if in.written.has(line.number) {
			continue
		}
		var params any
		if len(data) > in.limit {
			line.refusal = peer.Errorf(protocol.CodeTooLarge, "the line is over the line limit of %d bytes", in.limit)
		} else {
			params, line.refusal = in.parse(data)
		}
		if line.refusal != nil {
			params = refused{}
		}
		if in.lines <- line; !yield(params) {
			return
		}
	}
}

// next returns the next line that is not blank, which is valid until the next call.
func (in *input) next() (_ []byte, ok bool) {
	for !in.ended {
		data, size, err := in.readLine()
		if in.stopped.Load() {
			break
		}
		if in.ended = err != nil; in.ended && !errors.Is(err, io.EOF) {
			in.err = err
			break
		}
		in.at.number++
		in.at.end += size
		if len(data) <= in.limit && len(bytes.TrimLeft(data, " \t\r")) == 0 {
			continue
		}
		if !in.begun && len(data) <= in.limit {
			data = bytes.Clone(data) // the check reads on
			if in.err = in.checkShape(data); in.err != nil || in.stopped.Load() {
				in.ended = true
				break
			}
		}
		in.begun = true
		return data, true
	}
	return nil, false
}

// readLine returns the next line without its ending, and the bytes that it took up. Of a line that is over the limit
// it keeps only enough to show that.
func (in *input) readLine() (data []byte, size int64, err error) {
	data, err = in.reader.ReadSlice('\n')
	size = int64(len(data))
	if errors.Is(err, bufio.ErrBufferFull) {
		pieces := [][]byte{bytes.Clone(data)}
		for errors.Is(err, bufio.ErrBufferFull) {
			if data, err = in.reader.ReadSlice('\n'); size-int64(len("\r")) <= int64(in.limit) {
				pieces = append(pieces, bytes.Clone(data))
			}
			size += int64(len(data))
		}
		data = bytes.Join(pieces, nil)
	}
	return bytes.TrimSuffix(bytes.TrimSuffix(data, []byte("\n")), []byte("\r")), size, err
}
