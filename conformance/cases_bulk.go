package conformance

import (
	"fmt"
	"strings"

	"github.com/wproto/wproto/protocol"
)

// bulkCases are about when the bulk socket is used, and its end.
func bulkCases() []Case {
	bulk := []string{protocol.CapBulk, protocol.CapPipes, protocol.CapBlobs}
	return []Case{
		{"bulk/conditions", "The socket is not listed without the private pipes, or without blobs.", Full, []string{"BULK-1"}, bulk, bulkConditions},
		{"bulk/wrong-inode", "A socket with another inode is left alone, and large blobs stay on the wire.", Full, []string{"BULK-1"}, bulk, bulkWrongInode},
		{"bulk/cut-short", "A job whose blobs are cut short on the socket does not run.", Full, []string{"BLOB-4"}, bulk, bulkCutShort},
	}
}

func bulkConditions(s *session) {
	s.greet([]string{protocol.CapBulk, protocol.CapBlobs}, "")
	s.expectUnlisted(protocol.CapBulk)
	s.restart()
	s.greet([]string{protocol.CapBulk, protocol.CapPipes}, "")
	s.expectUnlisted(protocol.CapBulk)
}

func bulkWrongInode(s *session) {
	p := s.worker()
	p.inodes[protocol.FDBulk] = p.inodes[protocol.FDTickets]
	s.hello("")
	s.expectUnlisted(protocol.CapBulk)
	s.send(mirror(bulkSize))
	s.raw(strings.Repeat("a", bulkSize))
	s.expect(result(2, fmt.Sprintf(`"<blob %s>"`, strings.Repeat("61", bulkSize))))
	p.read(protocol.FDBulk)
	if len(p.received[protocol.FDBulk]) > 0 || p.ends[protocol.FDBulk] < 0 {
		s.fail("descriptor 6 to be left alone", "it was written or closed")
	}
}

func bulkCutShort(s *session) {
	s.hello("")
	s.send(mirror(bulkSize))
	s.bulk("half.")
	s.note("close the socket")
	s.proc.close(protocol.FDBulk)
	s.expectNoResult()
}
