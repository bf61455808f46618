package conformance

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wproto/wproto/protocol"
)

// untidyCases are about handlers that fork, exit, change their process or leave work behind.
func untidyCases() []Case {
	pipes := []string{protocol.CapPipes}
	return []Case{
		{"untidy/fork", "A child that a handler forks sends nothing, and runs no shutdown code.", Core, []string{"PROC-1"}, nil, forkedChildren},
		{"untidy/inherited", "A program that a handler starts gets none of the host's descriptors.", Full, []string{"PROC-2"}, pipes, inheritedDescriptors},
		{"untidy/quit", "A handler that exits gets an error or ends the process, whatever is still running.", Core, []string{"PROC-3"}, nil, quitHandler},
		{"untidy/chdir", "The next job starts in the worker's own directory.", Core, []string{"PROC-4"}, nil, changedDirectory},
		{"untidy/closed-stdio", "With the wire on stdio, a job can print after another has closed the streams.", Core, []string{"PROC-5"}, nil, closedStreams},
		{"untidy/closed-streams", "A job can print after another has closed the streams.", Full, []string{"PROC-5"}, pipes, closedStreams},
		{"untidy/left-while-busy", "Work that a job left behind does not fail the job that is running.", Core, []string{"PROC-6"}, nil, leftWhileBusy},
		{"untidy/left-while-idle", "Work that a job left behind, and that fails between jobs, costs the next job nothing.", Core, []string{"PROC-6", "STOP-6"}, nil, leftWhileIdle},
	}
}

// helloUsing makes a handshake for a case that needs an optional test method. It also offers tickets, which show
// whether a worker that exits had started a job.
func (s *session) helloUsing(method, overrides string, more ...string) {
	s.uses(method)
	s.greet(slices.Concat(s.result.Case.Needs, more, []string{protocol.CapTickets}), overrides)
}

// replyOrExit sends a job, and returns the next message, or nil if the worker exits first.
func (s *session) replyOrExit(id int, method, params string) (m *message) {
	if s.has(protocol.CapTickets) {
		s.ticket(uint64(id))
	}
	line := request(id, method, params)
	s.note("--> %s", line)
	p := s.proc
	p.target, p.unsent = p.in, []byte(line+"\n") // unlike send, this allows for a worker that has gone
	s.await(fmt.Sprintf("a reply to job %d, or the worker's exit", id), func() bool {
		m = s.poll()
		return m != nil || p.exit != nil
	})
	return m
}

// completes expects a job to have that result. The worker may retire with the reply, which ends the case.
func (s *session) completes(id int, method, params, want string) *message {
	return s.checkCompleted(id, want, s.replyOrExit(id, method, params))
}

func (s *session) checkCompleted(id int, want string, m *message) *message {
	switch {
	case m == nil:
		s.fail(result(id, want), "the worker "+s.proc.exit.String())
	case !m.is(result(id, want)):
		s.fail(result(id, want), m.line)
	case m.is(retiring):
		s.retired()
	}
	return m
}

// unharmed is completes for a job that follows an untidy one, before which the worker may also retire.
func (s *session) unharmed(id int, method, params, want string) {
	m := s.replyOrExit(id, method, params)
	switch {
	case m == nil && s.proc.exit.Signal == 0 && s.proc.exit.Code == 0:
		s.clause = "STOP-6"
		if s.has(protocol.CapTickets) {
			s.takeBack(fmt.Sprint(id))
		}
		s.retired()
	case m != nil && m.is(fmt.Sprintf(`{"id":%d,"error":{"code":-32040}}`, id)):
		if !m.is(retiring) {
			s.failUnder("STOP-6", `error -32040 with "meta":{"retire":true}`, m.line)
		}
		s.retired()
	}
	s.checkCompleted(id, want, m)
}

const retiring = `{"meta":{"retire":true}}`

// retired ends the case of a worker that takes no more jobs. It does not return.
func (s *session) retired() {
	s.closeInput()
	s.exits(0)
	panic(settled{})
}

func forkedChildren(s *session) {
	s.helloUsing("fork", fmt.Sprintf(`{"args":{"shutdown_file":%s}}`, quote(s.file)))
	s.completes(2, "fork", "[]", `"parent"`)
	if !s.suite.lists(protocol.CapPool) { // a pool may have stopped one of its workers
		s.expectRecords("")
	}
}

func inheritedDescriptors(s *session) {
	s.helloUsing("inherited", "", protocol.CapBlobs, protocol.CapBulk)
	m := s.completes(2, "inherited", "[]", `"<any>"`)
	var reply struct{ Result []int }
	err := json.Unmarshal([]byte(m.line), &reply)
	if err != nil {
		s.fail("a list of descriptors", m.line)
	}
	// A worker must leave alone those that it does not use.
	usedFor := map[int]string{
		protocol.FDTickets: protocol.CapTickets, protocol.FDIn: protocol.CapPipes,
		protocol.FDOut: protocol.CapPipes, protocol.FDBulk: protocol.CapBulk,
	}
	if slices.ContainsFunc(reply.Result, func(fd int) bool { return s.has(usedFor[fd]) }) {
		s.fail("none of the descriptors that the worker uses", m.line)
	}
}

func quitHandler(s *session) {
	const failed = `{"id":2,"error":"<any>"}`
	s.helloUsing("quit", "")
	m := s.replyOrExit(2, "quit", "[]")
	if m != nil && (!m.is(failed) || m.is(`{"error":{"code":-32040}}`)) {
		s.fail("an error that says that the job ran, or the worker's exit", m.line)
	}
	// The host kills a retired worker that lingers. Any other that has answered must go on.
	s.ended = m == nil || m.is(retiring)
}

func changedDirectory(s *session) {
	s.helloUsing("chdir or cwd", "")
	if s.welcome.Concurrency > 1 {
		s.moot("the worker has several slots, which may share a directory")
	}
	home := s.completes(2, "cwd", "[]", `"<has />"`).value.(map[string]any)["result"].(string)
	s.completes(3, "chdir", "["+quote(filepath.Dir(s.file))+"]", "null")
	s.unharmed(4, "cwd", "[]", quote(home))
}

func closedStreams(s *session) {
	s.helloUsing("close_streams", "")
	s.completes(2, "close_streams", "[]", "null")
	s.unharmed(3, "print", `["to-stdout\n","to-stderr\n"]`, `"printed"`)
	s.closeInput()
	s.silence()
	printed := string(s.proc.received[1]) + string(s.proc.received[2])
	if !s.suite.lists(protocol.CapPool) && (!strings.Contains(printed, "to-stdout") || !strings.Contains(printed, "to-stderr")) {
		s.fail("both of the texts that job 3 printed", strconv.Quote(printed))
	}
}

func leftWhileBusy(s *session) {
	s.helloUsing("leave", "")
	s.completes(2, "leave", "[100]", "null")
	s.unharmed(3, "sleep", "[250]", "null")
	s.unharmed(4, "echo", "[1]", "1")
	s.retired()
}

func leftWhileIdle(s *session) {
	s.helloUsing("leave", "")
	s.completes(2, "leave", "[20]", "null")
	end := time.Now().Add(4 * moment)
	s.await("the time to pass", func() bool { return s.proc.exit != nil || time.Now().After(end) })
	s.unharmed(3, "sleep", "[50]", "null")
	s.retired()
}
