// Package frame splits the wire into lines and their blobs.
package frame

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/wproto/wproto/internal/jsonx"
)

const (
	// DefaultLimit is the default length of the longest line.
	DefaultLimit = 64 << 20
	// BulkSize is the size from which a message's blobs, taken together, travel on the bulk socket if there is one.
	BulkSize = 64 << 10

	readSize = 64 << 10
)

// TooLongError is the error for a line that is over this limit.
type TooLongError int

func (e TooLongError) Error() string {
	return fmt.Sprintf("a line is over the line limit of %d bytes", int(e))
}

// Reader splits a stream into lines, in linear time and in memory bounded by the line limit.
type Reader struct {
	// Limit is the length of the longest line. It may be changed between calls.
	Limit int
	// Bulk, if it is set, is where the blobs of a message come from once they reach [BulkSize].
	Bulk io.Reader

	src      io.Reader
	buf      []byte // what has been read; buf[start:] has not been returned
	start    int
	scanned  int  // buf[start:scanned] holds no LF
	skipping bool // in a line that is over the limit
	err      error

	blobs   []byte // the part of the expected blobs that has yet to come
	discard int    // or its length, if they are not kept
	aside   bool   // they come from Bulk
}

// NewReader returns a Reader with the default line limit.
func NewReader(src io.Reader) *Reader {
	return &Reader{Limit: DefaultLimit, src: src, buf: make([]byte, 0, readSize)}
}

// Line returns the next line that is not blank, without its LF. The bytes are valid until the next call.
//
// As soon as a line passes the limit, Line returns its first bytes and a [TooLongError]; the next call skips the rest. If
// the stream ends within a line, Line returns that line and io.ErrUnexpectedEOF.
func (r *Reader) Line() ([]byte, error) {
	for !r.Ready() {
		r.Fill()
	}
	line, whole := r.scan()
	switch {
	case len(line) > r.Limit:
		r.skipping = true
		return line[:min(len(line), readSize)], TooLongError(r.Limit)
	case whole:
		r.advance(len(line) + 1)
		return line, nil
	case blank(line) || !errors.Is(r.err, io.EOF):
		return nil, r.err
	}
	r.advance(len(line))
	return line, io.ErrUnexpectedEOF
}

// Ready reports whether Line can return without reading.
func (r *Reader) Ready() bool {
	if r.Expecting() {
		return r.err != nil
	}
	for {
		line, whole := r.scan()
		switch {
		case whole && (r.skipping || blank(line)):
			r.advance(len(line) + 1)
			r.skipping = false
		case r.skipping:
			r.advance(len(line))
			return r.err != nil
		default:
			return whole || len(line) > r.Limit || r.err != nil
		}
	}
}

// Expect has the last line's blobs read into their Data, or passed over if they are larger than limit. That is
// done once Expecting returns false. If the Reader is Ready before then, the stream has ended within them.
func (r *Reader) Expect(blobs []jsonx.Blob, limit int) {
	size := jsonx.TotalSize(blobs)
	r.aside = r.Bulk != nil && size >= BulkSize
	if size > limit {
		r.discard = size
		return
	}
	r.blobs = make([]byte, size)
	rest := r.blobs
	for i := range blobs {
		b := &blobs[i]
		b.Data, rest = rest[:b.Size:b.Size], rest[b.Size:]
	}
}

// Expecting reports whether some of the blobs have yet to come.
func (r *Reader) Expecting() bool {
	if len(r.blobs) == 0 && r.discard == 0 {
		r.blobs, r.aside = nil, false
		return false
	}
	if r.aside {
		return true
	}
	kept := copy(r.blobs, r.buf[r.start:])
	passed := min(r.discard, len(r.buf)-r.start)
	r.advance(kept + passed)
	r.blobs, r.discard = r.blobs[kept:], r.discard-passed
	return len(r.blobs) > 0 || r.discard > 0
}

// Skipping reports whether the end of a line that was over the limit has yet to come.
func (r *Reader) Skipping() bool { return r.skipping }

// Buffered returns how many bytes have been read but not returned.
func (r *Reader) Buffered() int { return len(r.buf) - r.start }

// Rest gives up the bytes that have been read but not returned.
func (r *Reader) Rest() []byte {
	rest := r.buf[r.start:]
	r.advance(len(rest))
	return rest
}

// scan returns what is buffered of the next line, and whether that is all of it.
func (r *Reader) scan() (line []byte, whole bool) {
	n := bytes.IndexByte(r.buf[r.scanned:], '\n')
	r.scanned += n
	if n < 0 {
		r.scanned = len(r.buf)
	}
	return r.buf[r.start:r.scanned], n >= 0
}

func (r *Reader) advance(n int) {
	r.start += n
	r.scanned = max(r.scanned, r.start)
}

// Fill reads once, when the Reader is not Ready, and reports whether that brought bytes or an error. With Ready, it
// serves a source whose Read returns 0 rather than wait.
func (r *Reader) Fill() bool {
	const keep = 16 * readSize // the buffer grows for a long line, and shrinks again once the lines are short
	if len(r.blobs) > 0 || r.aside && r.discard > 0 {
		return r.fillBlobs()
	}
	pending := r.buf[r.start:]
	switch {
	case len(pending) == cap(r.buf):
		r.buf = append(make([]byte, 0, min(4*cap(r.buf)-readSize, r.Limit)+readSize), pending...)
	case cap(r.buf) > keep && len(pending) < readSize/2 && r.start > 0:
		r.buf = append(make([]byte, 0, readSize), pending...)
	case r.start > 0:
		r.buf = r.buf[:copy(r.buf, pending)]
	}
	r.scanned -= r.start
	r.start = 0
	n, err := r.src.Read(r.buf[len(r.buf):cap(r.buf)])
	r.buf, r.err = r.buf[:len(r.buf)+n], err
	return n > 0 || err != nil
}

func (r *Reader) fillBlobs() bool {
	src, n := r.src, 0
	if r.aside {
		src = r.Bulk
	}
	if len(r.blobs) > 0 {
		n, r.err = src.Read(r.blobs)
		r.blobs = r.blobs[n:]
	} else {
		n, r.err = src.Read(make([]byte, min(r.discard, readSize)))
		r.discard -= n
	}
	return n > 0 || r.err != nil
}

func blank(line []byte) bool {
	return len(line) == 0 || line[0] <= ' ' && len(bytes.Trim(line, " \t\r")) == 0
}

// IsMessage reports whether a line on stdout is meant as a message, readable or not, rather than as output.
func IsMessage(line []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(line, " \t\r"), []byte("{")) && bytes.Contains(line, []byte(`"jsonrpc"`))
}
