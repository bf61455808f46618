package conformance

import (
	"cmp"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/wproto/wproto/protocol"
)

const (
	maxFilled = 64     // slots that a case is willing to fill
	forever   = 600000 // milliseconds
	moment    = 50 * time.Millisecond
)

// lifeCases are about slots, signals and how a worker ends.
func lifeCases() []Case {
	tickets := []string{protocol.CapTickets}
	return []Case{
		{"handshake/slots", "Jobs wait for a free slot, and start in order.", Core, []string{"INIT-7"}, nil, slotOrder},
		{"signals/idle", "Harmless signals do not disturb an idle worker.", Core, []string{"STOP-3"}, nil, idleSignals},
		{"signals/term-idle", "SIGTERM ends an idle worker.", Core, []string{"STOP-1"}, nil, termIdle},
		{"signals/term-busy", "SIGTERM ends the running jobs, and no other starts.", Core, []string{"STOP-1"}, nil, termBusy},
		{"shutdown/retire", "A worker that has retired starts no job.", Core, []string{"STOP-4"}, nil, retire},
		{"cancel/waiting", "The cancellation of a job that waits for a slot is not lost.", Full, []string{"CAN-3"}, []string{protocol.CapCancel}, cancelWaiting},
		{"tickets/cancelled", "A job that is cancelled while it waits still takes its ticket.", Full, []string{"CAN-3"}, []string{protocol.CapCancel, protocol.CapTickets}, cancelWaiting},
		{"tickets/reply-first", "A reply is written before its slot takes another ticket.", Full, []string{"TKT-4"}, tickets, replyFirst},
		{"tickets/waiting", "A job that waits for a slot leaves its ticket in the pipe.", Full, []string{"TKT-2"}, tickets, ticketWaits},
	}
}

// record returns a job that shows when it starts, and writes its ticket if it needs one.
func (s *session) record(id int, line string, ms int) string {
	if s.has(protocol.CapTickets) {
		s.ticket(uint64(id))
	}
	return request(id, "record", fmt.Sprintf(`[%s,%q,%d]`, quote(s.file), line, ms))
}

// fill occupies all slots but one for good, and returns how many those are. The worker is killed after the case.
func (s *session) fill() int {
	busy := max(s.welcome.Concurrency, 1) - 1
	if busy >= maxFilled {
		s.moot(fmt.Sprintf("the worker has %d slots, too many to fill", busy+1))
	}
	for i := range busy {
		s.send(s.record(2+i, "busy", forever))
	}
	s.awaitRecords(busy)
	s.ended = busy > 0
	return busy
}

func slotOrder(s *session) {
	s.hello("")
	busy := s.fill()
	s.send(s.record(101, "a", 100), s.record(102, "b", 20), s.record(103, "c", 0))
	s.expect(result(101, `"a"`))
	s.expect(result(102, `"b"`))
	s.expect(result(103, `"c"`))
	if got := s.recorded(); !slices.Equal(got[busy:], []string{"a", "b", "c"}) {
		s.fail("the jobs to start in the order a, b, c", fmt.Sprint(got))
	}
}

func idleSignals(s *session) {
	s.hello("")
	for _, sig := range []syscall.Signal{syscall.SIGWINCH, syscall.SIGCHLD, syscall.SIGURG, syscall.SIGSTOP, syscall.SIGCONT} {
		s.pause(moment / 5)
		s.signal(sig)
	}
	s.pause(moment)
}

// terminate sends SIGTERM. The worker may die of it, or handle it and exit.
func (s *session) terminate() {
	s.signal(syscall.SIGTERM)
	s.await("the worker to exit", func() bool { return s.proc.exit != nil })
	for s.poll() != nil { // replies are optional, but must be well formed
		continue
	}
	s.ended = true
	if exit := s.proc.exit; exit.Signal != syscall.SIGTERM && (exit.Signal != 0 || exit.Code != 0 && exit.Code != 128+int(syscall.SIGTERM)) {
		s.fail("exit status 0, or death by SIGTERM", "the worker "+exit.String())
	}
}

func termIdle(s *session) {
	s.hello("")
	s.call("echo", "[1]", "1")
	s.terminate()
}

func termBusy(s *session) {
	s.hello("")
	if s.welcome.Concurrency > maxFilled {
		s.send(s.record(101, "busy", forever))
		s.awaitRecords(1)
	} else {
		busy := s.fill()
		s.send(s.record(101, "busy", forever), s.record(102, "late", 0))
		s.awaitRecords(busy + 1)
	}
	if s.terminate(); slices.Contains(s.recorded(), "late") {
		s.fail("no job to start after SIGTERM", "the job that was waiting ran")
	}
}

func retire(s *session) {
	s.hello("")
	s.send(request(2, "pid", "[]"))
	elsewhere := !s.expect(result(2, `"<integer>"`)).is(result(2, fmt.Sprint(cmp.Or(s.welcome.PID, s.proc.PID))))
	s.send(request(3, "spoil", "[]"))
	m := s.expect(result(3, `"spoiled"`))
	if !m.is(retiring) {
		if elsewhere {
			s.moot("the worker's jobs run in other processes, so none can spoil it")
		}
		s.fail(`a reply with "meta":{"retire":true}`, m.line)
	}
	s.send(s.record(4, "late", 0))
	s.expect(`{"id":4,"error":{"code":-32040}}`)
	s.closeInput()
	s.exits(0)
	s.expectRecords("")
}

func cancelWaiting(s *session) {
	s.hello("")
	busy := s.fill()
	s.send(s.record(101, "a", forever), s.record(102, "b", forever))
	s.awaitRecords(busy + 1)
	s.cancel(102)
	s.pause(moment)
	s.cancel(101)
	s.expect(cancelled(101), cancelled(102))
	s.takeBack("")
}

func replyFirst(s *session) {
	s.hello("")
	busy := s.fill()
	s.send(s.record(101, "a", 0), s.record(102, "b", forever))
	s.awaitRecords(busy + 2)
	s.proc.drain()
	if m := s.poll(); m == nil || !m.is(result(101, `"a"`)) {
		s.fail("the reply to job 101 before job 102 starts", "job 102 started without it")
	}
	s.ended = true
	s.pause(moment)
}

func ticketWaits(s *session) {
	s.hello("")
	busy := s.fill()
	s.send(s.record(101, "a", forever), s.record(102, "b", 0))
	s.awaitRecords(busy + 1)
	s.pause(moment)
	s.takeBack("102")
	s.ended = true
}
