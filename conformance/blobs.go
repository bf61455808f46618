package conformance

import (
	"bytes"
	"encoding/json"
	"regexp"

	"github.com/wproto/wproto/protocol"
)

// blob is binary data that came with a line.
type blob string

// bulkSize is the size from which a message's blobs go on the bulk socket.
const bulkSize = 65536

var validRef = regexp.MustCompile(`^[\w-]{16,64}$`)

// takeBlobs consumes m's line, which rest follows on the wire, and returns its blobs by ref. If some have yet to come,
// it consumes nothing.
func (s *session) takeBlobs(m *message, rest []byte) (_ map[string]blob, whole bool) {
	var listed struct {
		Blobs []struct {
			Ref  string
			Size uint32
		}
	}
	_ = json.Unmarshal([]byte(m.line), &listed) // a batch has none, and a ref that is not listed matches no blob
	size := 0
	for _, b := range listed.Blobs {
		if !validRef.MatchString(b.Ref) {
			s.failUnder("BLOB-1", "a ref of 16 to 64 letters, digits, - or _", m.line)
		}
		if !s.has(protocol.CapBlobs) {
			s.failUnder("BLOB-2", "base64, since blobs are not in effect", m.line)
		}
		size += int(b.Size)
	}

	p, source := s.proc, &rest
	if size >= bulkSize && s.has(protocol.CapBulk) {
		p.read(protocol.FDBulk)
		source = &p.received[protocol.FDBulk]
		if len(*source) < size && len(bytes.TrimSpace(rest)) > 0 {
			s.failUnder("BULK-2", "the blobs on descriptor 6, before anything more on the wire", m.line+"\n"+string(rest))
		}
	}
	if len(*source) < size {
		return nil, false
	}
	blobs := map[string]blob{}
	for _, b := range listed.Blobs {
		blobs[b.Ref], *source = blob((*source)[:b.Size]), (*source)[b.Size:]
	}
	p.received[p.out] = rest
	m.size += size
	return blobs, true
}

// bulk sends bytes on the bulk socket.
func (s *session) bulk(data string) {
	s.note("bulk %q", data)
	s.writeTo(protocol.FDBulk, data)
}

func attach(value any, blobs map[string]blob) any {
	switch v := value.(type) {
	case string:
		if b, ok := blobs[v]; ok {
			return b
		}
	case []any:
		for i := range v {
			v[i] = attach(v[i], blobs)
		}
	case map[string]any:
		for key := range v {
			v[key] = attach(v[key], blobs)
		}
	}
	return value
}
