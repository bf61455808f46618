package conformance

import (
	"encoding/json"
	"fmt"
	"syscall"

	"github.com/wproto/wproto/protocol"
)

const watched = `"meta":{"watch":true}`

// poolCases are for a worker whose jobs run in other processes.
func poolCases() []Case {
	started, pool := []string{protocol.CapStarted}, []string{protocol.CapPool}
	return []Case{
		{"started/pid", "A job that is watched, and no other, is announced with the pid of its process.", Full, []string{"START-1"}, started, announcedPID},
		{"started/killed", "A job is announced while it runs, and the death of its process is its error.", Full, []string{"START-2", "START-1"}, started, killedChild},
		{"pool/pid", "A job that is watched, and no other, is announced with the pid of its process.", Full, []string{"START-1"}, pool, announcedPID},
		{"pool/output-credit", "Output waits for credit.", Full, []string{"POOL-1"}, pool, outputCredit},
	}
}

// awaitStart returns the pid with which a job is announced.
func (s *session) awaitStart(id int) int {
	m := s.expect(fmt.Sprintf(`{"method":"rpc.started","params":{"id":%d,"pid":"<integer>"}}`, id))
	var notice struct{ Params struct{ PID int } }
	_ = json.Unmarshal([]byte(m.line), &notice) // one that is out of range leaves 0, which no process has
	return notice.Params.PID
}

func announcedPID(s *session) {
	s.hello("")
	s.send(request(2, "pid", "[]", watched))
	pid := s.awaitStart(2)
	s.expect(result(2, fmt.Sprint(pid)))
	s.call("pid", "[]", `"<integer>"`)
}

func killedChild(s *session) {
	s.hello("")
	s.send(request(2, "sleep", fmt.Sprintf("[%d]", forever), watched))
	s.clause = "START-1"
	pid := s.awaitStart(2)
	if !s.proc.Includes(pid) {
		s.moot("the job's process is not in the worker's group, so its pid may be another machine's")
	}
	s.clause = "START-2"
	s.note("SIGKILL to process %d", pid)
	_ = syscall.Kill(pid, syscall.SIGKILL) // one that has gone fails the next step
	s.expect(`{"id":2,"error":{"code":-32050,"data":{"signal":"SIGKILL"}}}`)
}

func outputCredit(s *session) {
	const chunk = `{"method":"rpc.output","params":{"id":2,"stream":%q,"data":"YQ=="}}`
	s.hello("")
	s.send(request(2, "print", `["a","a"]`, `"meta":{"output":true,"credit":1,"list":true}`))
	first := s.expect(`{"method":"rpc.output","params":{"id":2,"data":"YQ=="}}`)
	s.pause(moment)
	m := s.poll()
	if m != nil {
		s.fail("nothing until there is credit", m.line)
	}
	s.grant(first.size)
	other := "stdout"
	if first.is(fmt.Sprintf(chunk, other)) {
		other = "stderr"
	}
	s.expect(fmt.Sprintf(chunk, other))
	s.expect(result(2, `"printed"`))
}
