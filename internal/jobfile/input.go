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
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

const bufferSize = 64 << 10

// input reads the lines of a file that are not blank.
type input struct {
	number int64 // of the last line read
	offset int64 // of the next line
	err    error // why the input ended early

	format
	begun    bool // a line that is not blank has been read
	ended    bool
	skipping bool // the rest of a line that is over the limit
	pipe     *io.PipeReader
	reader   *bufio.Reader
	stopped  atomic.Bool
}

// format says how to read a line.
type format struct {
	parse paramsParser
	json  bool
	limit int
}

// params returns the params of a line's job, or the outcome of a line that is not one.
func (f format) params(line []byte) (wproto.Payload, *wproto.Error) {
	if len(line) > f.limit {
		return wproto.Payload{}, wire.Errorf(protocol.CodeTooLarge, "the line is over the line limit of %d bytes", f.limit)
	}
	params, refusal := f.parse(line)
	if refusal != nil {
		return wproto.Payload{}, refusal
	}
	return params, nil
}

func newInput(src io.Reader, f format) *input {
	// A read of stdin cannot be interrupted, and a read of this pipe can.
	pipe, feed := io.Pipe()
	go func() {
		_, err := io.Copy(feed, src)
		feed.CloseWithError(err)
	}()
	decoded := transform.NewReader(bufio.NewReaderSize(pipe, bufferSize), unicode.BOMOverride(transform.Nop))
	return &input{format: f, pipe: pipe, reader: bufio.NewReaderSize(decoded, bufferSize)}
}

// stop makes next return, even while it waits for input.
func (in *input) stop() {
	in.stopped.Store(true)
	in.pipe.Close()
}

// next returns the next line that is not blank, which is valid until the next call.
func (in *input) next() (_ []byte, ok bool) {
	for !in.ended {
		data, size, err := in.readLine()
		if in.stopped.Load() {
			break
		}
		in.ended = err != nil
		if in.ended && !errors.Is(err, io.EOF) {
			in.err = err
			break
		}
		in.number++
		in.offset += size
		if len(data) <= in.limit && len(bytes.TrimLeft(data, " \t\r")) == 0 {
			continue
		}
		if !in.begun && len(data) <= in.limit {
			data = bytes.Clone(data) // the check reads on
			in.err = in.checkShape(data)
			if in.err != nil || in.stopped.Load() {
				in.ended = true
				break
			}
		}
		in.begun = true
		return data, true
	}
	return nil, false
}

// readLine returns the next line without its ending, and the bytes that it took up. A line that is over the limit is
// returned as soon as that shows, since it may have no end, and the next call passes over its rest.
func (in *input) readLine() (data []byte, size int64, err error) {
	for in.skipping {
		data, err = in.reader.ReadSlice('\n')
		size += int64(len(data))
		in.skipping = errors.Is(err, bufio.ErrBufferFull)
	}
	if err != nil {
		return nil, size, err
	}
	data, err = in.reader.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		data, err = in.readLong(data)
	}
	return bytes.TrimSuffix(bytes.TrimSuffix(data, []byte("\n")), []byte("\r")), size + int64(len(data)), err
}

// readLong reads on in a line that has filled the buffer.
func (in *input) readLong(start []byte) ([]byte, error) {
	pieces, length := [][]byte{bytes.Clone(start)}, len(start)
	for length-len("\r") <= in.limit {
		piece, err := in.reader.ReadSlice('\n')
		pieces, length = append(pieces, bytes.Clone(piece)), length+len(piece)
		if !errors.Is(err, bufio.ErrBufferFull) {
			return bytes.Join(pieces, nil), err
		}
	}
	in.skipping = true
	return bytes.Join(pieces, nil), nil
}
