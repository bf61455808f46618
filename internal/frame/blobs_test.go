package frame_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/wproto/wproto/internal/frame"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// readWhole returns the next message with its blobs, or false if the stream ends first.
func readWhole(t require.TestingT, r *frame.Reader, limit int) (wire.Message, bool) {
	line, err := r.Line()
	if err != nil {
		return wire.Message{}, false
	}
	m, fault := wire.Parse(line)
	require.Nil(t, fault)
	_, blobs := wire.Parts(m.Payload)
	for r.Expect(blobs, limit); r.Expecting(); r.Fill() {
		if r.Ready() {
			return wire.Message{}, false
		}
	}
	return m, true
}

// BLOB-5
func TestBlobsAreWholeOrAbsentHoweverAStreamIsSplitOrCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		blob := rapid.SliceOfN(rapid.SampledFrom([]byte("\n\n\r {\"\x00\xff")), 0, 30)
		results := rapid.SliceOfN(rapid.SliceOfN(blob, 0, 4), 1, 5).Draw(t, "results")
		var stream []byte
		var ends []int
		for i, parts := range results {
			payload, err := protocol.Encode(parts)
			require.NoError(t, err)
			m := wire.Message{ID: wire.IntID(uint64(i + 1)), Reply: true, Payload: payload}
			stream = append(append(m.Append(stream), '\n'), bytes.Join(parts, nil)...)
			ends = append(ends, len(stream))
		}
		cut := max(rapid.SampledFrom(ends).Draw(t, "end")-rapid.IntRange(0, 40).Draw(t, "lost"), 0)
		limit := rapid.IntRange(0, 120).Draw(t, "limit")
		r := frame.NewReader(frame.Chunks(bytes.NewReader(stream[:cut]), rapid.IntRange(1, 300).Draw(t, "size")))
		for i, parts := range results {
			m, whole := readWhole(t, r, limit)
			if require.Equal(t, ends[i] <= cut, whole); !whole {
				return
			}
			require.Equal(t, wire.IntID(uint64(i+1)), m.ID)
			if len(bytes.Join(parts, nil)) <= limit {
				var got [][]byte
				require.NoError(t, m.Payload.Decode(&got))
				require.Equal(t, parts, got)
			}
		}
	})
}
