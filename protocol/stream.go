package protocol

import (
	"encoding/json"
	"io"
	"sync"

	"github.com/wproto/wproto/internal/frame"
)

// ObjectStream offers the line framing to github.com/sourcegraph/jsonrpc2, whose ObjectStream interface it implements.
// A jsonrpc2 server on an ObjectStream over stdin and stdout is a plain worker.
type ObjectStream struct {
	conn  io.ReadWriteCloser
	lines *frame.Reader
	write sync.Mutex
}

// NewObjectStream returns a stream over conn, which it owns.
func NewObjectStream(conn io.ReadWriteCloser) *ObjectStream {
	return &ObjectStream{conn: conn, lines: frame.NewReader(conn)}
}

// WriteObject writes v as one line. It is safe for concurrent use.
func (s *ObjectStream) WriteObject(v any) error {
	line, err := json.Marshal(v)
	if err != nil {
		return err
	}
	s.write.Lock()
	defer s.write.Unlock()
	_, err = s.conn.Write(append(line, '\n'))
	return err
}

// ReadObject decodes the next message into v, passing over lines of ordinary output.
func (s *ObjectStream) ReadObject(v any) error {
	for {
		line, err := s.lines.Line()
		if err != nil {
			return err
		}
		if frame.IsMessage(line) {
			return json.Unmarshal(line, v)
		}
	}
}

// Close closes the connection.
func (s *ObjectStream) Close() error { return s.conn.Close() }
