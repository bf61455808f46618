package conformance

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/wproto/wproto/internal/frame"
	"github.com/wproto/wproto/protocol"
)

// message is what came from the worker: one message or a batch's replies.
type message struct {
	line  string // without the LF
	value any    // with each ref replaced by its blob
	size  int    // of the line and the blobs
}

// write sends bytes and leaves them out of the transcript.
func (s *session) write(data string) { s.writeTo(s.worker().in, data) }

func (s *session) writeTo(fd int, data string) {
	p := s.worker()
	p.target, p.unsent = fd, []byte(data)
	s.await(fmt.Sprintf("the worker to read descriptor %d", fd), func() bool { return len(p.unsent) == 0 })
}

func (s *session) raw(data string) {
	s.note("raw %q", data)
	s.write(data)
}

// send sends lines in one write.
func (s *session) send(lines ...string) {
	for _, line := range lines {
		s.note("--> %s", line)
	}
	s.write(strings.Join(lines, "\n") + "\n")
}

func (s *session) cancel(id int) {
	s.send(fmt.Sprintf(`{"jsonrpc":"2.0","method":"rpc.cancel","params":{"id":%d}}`, id))
}

func (s *session) closeInput() {
	s.note("close")
	s.worker().close(s.worker().in)
}

func (s *session) signal(sig syscall.Signal) {
	s.note("signal: %s", sig)
	_ = s.worker().Signal(sig) // one that has gone fails the next step
}

func (s *session) ticket(id uint64) {
	s.note("ticket %d", id)
	_, _ = syscall.Write(s.worker().ends[protocol.FDTickets], binary.BigEndian.AppendUint64(nil, id)) // no case fills the pipe
}

// takeBack empties the ticket pipe, which must hold exactly the ids in want.
func (s *session) takeBack(want string) {
	var left []string
	for ticket := range slices.Chunk(s.worker().unread(protocol.FDTickets), 8) {
		if len(ticket) < 8 {
			s.fail("tickets to be read 8 bytes at a time", "part of a ticket left in the pipe")
		}
		left = append(left, fmt.Sprint(binary.BigEndian.Uint64(ticket)))
	}
	got := strings.Join(left, " ")
	if s.note("take-back %s", got); got != want {
		s.fail("tickets left in the pipe: ["+want+"]", "["+got+"]")
	}
}

// poll returns the next message if all of it has come, and nil otherwise.
func (s *session) poll() *message {
	p := s.worker()
	for {
		line, rest, whole := bytes.Cut(p.received[p.out], []byte("\n"))
		if !whole {
			return nil
		}
		batch := bytes.HasPrefix(line, []byte("[")) && json.Valid(line)
		if len(bytes.TrimSpace(line)) > 0 && (batch || p.out != 1 || frame.IsMessage(line)) {
			if m := s.take(line, rest); m == nil || !s.withdraws(m) {
				return m
			}
			continue
		}
		if p.received[p.out] = rest; len(line) > 0 {
			s.note("stdout: %s", line)
			if bytes.HasPrefix(line, []byte("{")) && bytes.Contains(line, []byte(`"id"`)) {
				s.failUnder("JOB-1", `a reply with "jsonrpc":"2.0"`, string(line))
			}
		}
	}
}

// take consumes a line and its blobs, unless some of those have yet to come.
func (s *session) take(line, rest []byte) *message {
	m := &message{line: string(line), size: len(line)}
	blobs, whole := s.takeBlobs(m, rest)
	if !whole {
		return nil
	}
	s.note("<-- %s", line)
	if !utf8.Valid(line) || !json.Valid(line) {
		s.failUnder("FRAME-1", "one message as a line of UTF-8 JSON", m.line)
	}
	if s.lineLimit > 0 && len(line) > s.lineLimit {
		s.fail(fmt.Sprintf("a line of at most %d bytes", s.lineLimit), m.line)
	}
	m.value = attach(decode(m.line), blobs)
	if matches(requestShape, m.value, false) {
		s.checkRequest(m)
		return m
	}
	parts, batch := m.value.([]any)
	if !batch {
		parts = []any{m.value}
	}
	if slices.ContainsFunc(parts, func(part any) bool { return !wellFormed(part) }) {
		s.failUnder("JOB-1", `a reply with "jsonrpc":"2.0", an id, and either a result or an error with a code and a message`, m.line)
	}
	if s.optional != "" && m.is(`{"error":{"code":-32601}}`) {
		s.moot(fmt.Sprintf("the worker lacks the test method %s, which no level needs", s.optional))
	}
	return m
}

var requestShape = decode(`{"id":"<any>","method":"<has >","result":"<absent>","error":"<absent>"}`)

var shapes = []any{
	decode(`{"jsonrpc":"2.0","id":"<any>","result":"<any>","error":"<absent>","method":"<absent>"}`),
	decode(`{"jsonrpc":"2.0","id":"<any>","error":{"code":"<integer>","message":"<has >"},"result":"<absent>","method":"<absent>"}`),
	decode(`{"jsonrpc":"2.0","id":"<absent>","method":"<has >"}`),
}

func wellFormed(value any) bool {
	return slices.ContainsFunc(shapes, func(shape any) bool { return matches(shape, value, false) })
}

// next waits for a message.
func (s *session) next(expected string) (m *message) {
	s.await(expected, func() bool {
		m = s.poll()
		return m != nil
	})
	return m
}

// expect takes one message for each pattern, in any order, and returns the last.
func (s *session) expect(patterns ...string) (m *message) {
	for patterns = slices.Clone(patterns); len(patterns) > 0; {
		expected := strings.Join(patterns, " or ")
		m = s.next(expected)
		i := slices.IndexFunc(patterns, m.is)
		if i < 0 {
			s.fail(expected, m.line)
		}
		patterns = slices.Delete(patterns, i, i+1)
	}
	return m
}

// may takes a message that fits the pattern, unless the worker exits first.
func (s *session) may(pattern string) {
	var m *message
	s.await("the worker to exit", func() bool {
		m = s.poll()
		return m != nil || s.proc.exit != nil
	})
	if m != nil && !m.is(pattern) {
		s.fail(pattern+" or no message", m.line)
	}
}

// request returns a job's line. Each of extra is a further member.
func request(id int, method, params string, extra ...string) string {
	members := append([]string{fmt.Sprintf(`"jsonrpc":"2.0","id":%d,"method":%q,"params":%s`, id, method, params)}, extra...)
	return "{" + strings.Join(members, ",") + "}"
}

// result returns the pattern of a job's reply.
func result(id int, value string) string { return fmt.Sprintf(`{"id":%d,"result":%s}`, id, value) }

// cancelled returns the pattern of a cancelled job's reply.
func cancelled(id int) string { return fmt.Sprintf(`{"id":%d,"error":{"code":-32052}}`, id) }

func quote(text string) string {
	quoted, _ := json.Marshal(text) // cannot fail for a string
	return string(quoted)
}
