package conformance

import (
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/wproto/wproto/protocol"
)

// streamCases are about descriptors, and how bytes cross them.
func streamCases() []Case {
	pipes := []string{protocol.CapPipes}
	return []Case{
		{"framing/split-writes", "A request can come a byte at a time.", Plain, []string{"FRAME-2"}, nil, splitWrites},
		{"framing/merged-writes", "Many requests in one write get whole replies.", Core, []string{"FRAME-2", "FRAME-1"}, nil, mergedWrites},
		{"signals/idle-sockets", "Stdio can be sockets whose reads time out.", Core, []string{"STOP-3"}, nil, idleSockets},
		{"limits/line-memory", "A line over the limit is not held in memory.", Core, []string{"LIM-3"}, nil, lineMemory},
		{"pipes/print-on-stdio", "With the wire on stdio, what a handler prints goes to stderr.", Core, []string{"PIPE-3"}, nil, printOnStdio},
		{"pipes/wrong-inodes", "Descriptors with other inodes are left alone.", Core, []string{"PIPE-1"}, nil, wrongInodes},
		{"pipes/closed", "Descriptors that a wrapper has closed are not used.", Core, []string{"PIPE-1"}, nil, closedPipes},
		{"pipes/move", "After the handshake the wire is on descriptors 4 and 5, safe from printing.", Full, []string{"PIPE-2"}, pipes, movePipes},
		{"pipes/stdout-given-back", "Once the wire has moved, what a handler prints to stdout goes there.", Full, []string{"PIPE-4"}, pipes, stdoutGivenBack},
	}
}

const forgery = `{"jsonrpc":"2.0","id":1000,"result":"forged"}` + "\n"

func splitWrites(s *session) {
	s.call("subtract", "[2,1]", "1")
	line := request(2, "echo", `["é€😀"]`)
	s.note("--> %s (a byte at a time)", line)
	for i := range len(line) {
		s.write(line[i : i+1])
		s.pause(time.Millisecond)
	}
	s.write("\n")
	s.expect(result(2, `"é€😀"`))
}

func mergedWrites(s *session) {
	var lines, replies []string
	for id := 1; id <= 12; id++ {
		value := quote(strings.Repeat(string(rune('a'+id)), id%3*5000))
		lines, replies = append(lines, request(id, "echo", "["+value+"]")), append(replies, result(id, value))
	}
	s.send(lines...)
	s.expect(replies...)
}

func idleSockets(s *session) {
	s.layout = sockets
	s.hello("")
	s.call("echo", `["before"]`, `"before"`)
	s.pause(10 * socketTimeout)
}

const floodSize = 32 << 20

// flood sends floodSize bytes, which the worker must pass over without keeping.
func (s *session) flood() {
	s.proc.widen()
	before := s.proc.Memory()
	s.note("raw: %d bytes of x", floodSize)
	chunk := strings.Repeat("x", 1<<20)
	for range floodSize/len(chunk) - 1 {
		s.write(chunk)
	}
	if grown := s.proc.Memory() - before; grown > floodSize*3/4 {
		s.fail("the bytes to be passed over", fmt.Sprintf("the worker grew by %d MiB", grown>>20))
	}
	s.write(chunk)
}

func lineMemory(s *session) {
	s.hello(`{"limits":{"line":8192}}`)
	s.raw(`{"jsonrpc":"2.0","id":2,"method":"echo","params":["`)
	s.flood()
	s.raw("\"]}\n")
	s.expect(`{"id":null,"error":{"code":-32055}}`)
}

func printOnStdio(s *session) {
	s.hello("")
	s.call("print", `{"stdout":`+quote(forgery)+`}`, `"printed"`)
	s.closeInput()
	s.silence()
	if !strings.Contains(string(s.proc.received[2]), "forged") {
		s.fail("the printed text on stderr", "stderr without it")
	}
}

// refuse offers the capabilities that need descriptors, of which the worker must list none.
func (s *session) refuse(overrides string) {
	s.greet([]string{protocol.CapPipes, protocol.CapTickets, protocol.CapOutput}, overrides)
	if len(s.welcome.Capabilities) > 0 {
		s.fail("no capability that needs a descriptor", strings.Join(s.welcome.Capabilities, ", "))
	}
}

func wrongInodes(s *session) {
	p := s.worker()
	const bait = "not for the worker\n"
	_, _ = syscall.Write(p.ends[protocol.FDIn], []byte(bait)) // the pipe is empty
	s.ticket(firstCall)
	s.refuse(fmt.Sprintf(`{"inodes":{"3":%q,"4":%q,"5":%q}}`, p.inodes[4], p.inodes[5], p.inodes[3]))
	s.call("echo", "[1]", "1")
	s.takeBack(fmt.Sprint(firstCall))
	if string(p.unread(protocol.FDIn)) != bait || len(p.received[protocol.FDOut]) > 0 || p.ends[protocol.FDOut] < 0 {
		s.fail("descriptors 4 and 5 to be left alone", "one was read, written or closed")
	}
}

func closedPipes(s *session) {
	s.layout = stdioOnly
	s.refuse("")
}

func movePipes(s *session) {
	s.hello("")
	if !s.has(protocol.CapPipes) {
		s.fail("pipes to be listed, as in the first handshake", "a list without it")
	}
	s.call("print", `{"stdout":`+quote(forgery)+`,"stderr":"no line end","count":100}`, `"printed"`)
}

func stdoutGivenBack(s *session) {
	if s.suite.lists(protocol.CapPool) {
		s.moot("a pool's handlers print to its own workers' streams")
	}
	s.hello("")
	s.call("print", `{"stdout":"mine again"}`, `"printed"`)
	s.closeInput()
	s.silence()
	if !strings.Contains(string(s.proc.received[1]), "mine again") {
		s.fail("the printed text on stdout", "stdout without it")
	}
}
