package conformance

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// channelCases are those about a job's channels that need counting, or a look at stdout.
func channelCases() []Case {
	blobs, output := []string{protocol.CapBlobs}, []string{protocol.CapOutput, protocol.CapPipes}
	return []Case{
		{"items/credit", "An item costs the bytes of its line, and none is sent at zero credit.", Full, []string{"ITEM-2", "ITEM-3"}, []string{protocol.CapItems, protocol.CapCancel}, exactCredit},
		{"items/blob-credit", "An item's blobs count against the credit.", Full, []string{"ITEM-2"}, []string{protocol.CapItems, protocol.CapCancel, protocol.CapBlobs}, blobCredit},
		{"items/cancel-with-credit", "A cancellation stops a job that has credit to spare.", Full, []string{"ITEM-8"}, []string{protocol.CapItems, protocol.CapCancel}, cancelWithCredit},
		{"notes/progress", "Progress comes before the reply, and its last step is never left out.", Full, []string{"NOTE-1"}, []string{protocol.CapProgress}, progress},
		{"output/exact", "All that a job prints has been written by the time of its reply.", Full, []string{"OUTP-2"}, output, exactOutput},
		{"output/conditions", "Output is not listed without the private pipes.", Full, []string{"OUTP-1"}, output, func(s *session) { s.refuseOutput(output[:1]) }},
		{"output/wrong-inodes", "Output is not listed if stdout and stderr lead elsewhere.", Full, []string{"OUTP-1"}, output, func(s *session) {
			inodes := s.worker().inodes
			inodes[1], inodes[2] = inodes[3], inodes[3]
			s.refuseOutput(output)
		}},
		{"blobs/over-limit", "Blobs over the limit are passed over, and not held in memory.", Full, []string{"BLOB-3"}, blobs, blobMemory},
		{"blobs/fresh-refs", "No ref comes twice, from one process or from two.", Full, []string{"BLOB-6"}, blobs, freshRefs},
		{"blobs/cut-short", "A job whose blobs are cut short does not run.", Full, []string{"BLOB-4"}, blobs, blobCutShort},
	}
}

func exactCredit(s *session) {
	item := func(n int) int {
		return s.expect(fmt.Sprintf(`{"method":"rpc.item","params":{"id":2,"value":%d}}`, n)).size
	}
	s.hello("")
	s.send(request(2, "count", "[9]", `"meta":{"credit":1}`))
	size := item(0)
	s.clause = "ITEM-3"
	s.grant(size) // to 1
	size = item(1)
	s.clause = "ITEM-2"
	s.expectNoItemAtZero(size)
}

func blobCredit(s *session) {
	s.hello("")
	s.send(request(2, "items", `[["blob","blob","blob"]]`, `"meta":{"credit":1}`))
	s.expectNoItemAtZero(s.expect(`{"method":"rpc.item","params":{"id":2,"value":"<blob 00ff>"}}`).size)
}

func cancelWithCredit(s *session) {
	const item = `{"method":"rpc.item","params":{"id":2}}`
	s.hello("")
	s.send(request(2, "count", "[-1,false,1000]", `"meta":{"credit":2147483647}`))
	s.expect(item)
	s.cancel(2)
	for m := s.next(cancelled(2)); !m.is(cancelled(2)); m = s.next(cancelled(2)) {
		if !m.is(item) {
			s.fail(cancelled(2), m.line)
		}
	}
}

func (s *session) grant(bytes int) {
	s.send(fmt.Sprintf(`{"jsonrpc":"2.0","method":"rpc.credit","params":{"id":2,"bytes":%d}}`, bytes))
}

// expectNoItemAtZero brings the credit of job 2, which was 1 before an item of that size, to zero, and cancels the job.
func (s *session) expectNoItemAtZero(size int) {
	s.grant(size - 1)
	s.pause(moment)
	s.cancel(2)
	s.expect(cancelled(2))
}

func progress(s *session) {
	s.hello("")
	s.send(request(2, "progress", "[3]"))
	for last := false; !last; {
		m := s.expect(`{"method":"rpc.progress","params":{"id":2,"done":"<either 1 2 3 1.0 2.0 3.0>","total":"<either 3 3.0>"}}`)
		last = m.is(`{"params":{"done":"<either 3 3.0>","message":"step 3"}}`)
	}
	s.expect(result(2, "null"))
}

func (s *session) refuseOutput(offered []string) {
	s.greet(offered, "")
	s.expectUnlisted(protocol.CapOutput)
}

func exactOutput(s *session) {
	s.greet([]string{protocol.CapOutput, protocol.CapPipes, protocol.CapPool}, "")
	s.expectOutput(2, "print", `["no line end","é",2]`, "no line endno line end", "éé")
	encode := base64.StdEncoding.EncodeToString
	stdout, stderr := "\x00\xff\r\n\n", "\xfe"
	s.expectOutput(3, "write", fmt.Sprintf("[%q,%q]", encode([]byte(stdout)), encode([]byte(stderr))), stdout, stderr)
}

// expectOutput runs a job and compares its output, which a pool sends as messages.
func (s *session) expectOutput(id int, method, params, stdout, stderr string) {
	p := s.proc
	p.drain()
	before := [3]int{1: len(p.received[1]), 2: len(p.received[2])}
	got := map[string]string{}
	if s.has(protocol.CapPool) {
		s.send(request(id, method, params, `"meta":{"output":true,"credit":65536,"list":true}`))
	} else {
		s.send(request(id, method, params, `"meta":{"output":true}`))
	}
	for reply := result(id, `"<any>"`); ; {
		m := s.next(reply)
		if m.is(reply) {
			break
		}
		var chunk struct{ Params wire.OutputParams }
		if !s.has(protocol.CapPool) || !m.is(fmt.Sprintf(`{"method":"rpc.output","params":{"id":%d}}`, id)) || json.Unmarshal([]byte(m.line), &chunk) != nil {
			s.fail(reply, m.line)
		}
		got[chunk.Params.Stream] += string(chunk.Params.Data)
	}
	if !s.has(protocol.CapPool) {
		p.drain()
		got["stdout"], got["stderr"] = string(p.received[1][before[1]:]), string(p.received[2][before[2]:])
	}
	if got["stdout"] != stdout || got["stderr"] != stderr {
		s.fail(fmt.Sprintf("stdout %q and stderr %q", stdout, stderr), strconv.Quote(got["stdout"])+" and "+strconv.Quote(got["stderr"]))
	}
}

// mirror returns the line of job 2, which has a blob of that size.
func mirror(size int) string {
	return request(2, "mirror", `["5f0c2a9e71b3d846-0"]`, fmt.Sprintf(`"blobs":[{"ref":"5f0c2a9e71b3d846-0","size":%d}]`, size))
}

func blobMemory(s *session) {
	s.hello(`{"limits":{"blob":1024}}`)
	s.send(mirror(floodSize))
	s.flood()
	s.expect(`{"id":2,"error":{"code":-32055}}`)
}

func freshRefs(s *session) {
	seen := map[string]bool{}
	for process := range 2 {
		if process > 0 {
			s.restart()
		}
		s.hello("")
		for id := 2; id <= 3; id++ {
			s.send(request(id, "bytes", "[2]"))
			m := s.expect(result(id, `"<blob 0001>"`))
			ref := decode(m.line).(map[string]any)["result"].(string)
			if seen[ref] {
				s.fail("a ref that has not come before", m.line)
			}
			seen[ref] = true
		}
	}
}

func blobCutShort(s *session) {
	s.hello("")
	s.send(mirror(10))
	s.raw("half.")
	s.expectNoResult()
}

// expectNoResult ends the input within a job's blobs.
func (s *session) expectNoResult() {
	s.closeInput()
	s.may(`{"error":"<any>"}`)
	s.silence()
	if s.proc.exit.Code == protocol.ExitProtocol {
		s.exits(protocol.ExitProtocol)
	}
}
