package frame

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/wproto/wproto/internal/seeded"
)

func TestMain(m *testing.M) { seeded.Main(m) }

// Chunks lets the package's external tests divide a stream.
func Chunks(r io.Reader, size int) io.Reader { return chunks{r, size} }

// chunks is a stream that gives at most size bytes to each read.
type chunks struct {
	io.Reader
	size int
}

func (c chunks) Read(p []byte) (int, error) { return c.Reader.Read(p[:min(len(p), c.size)]) }

// requireSplits compares a Reader with strings.Split.
func requireSplits(t require.TestingT, stream string, size, limit int) {
	blank := func(line string) bool { return strings.Trim(line, " \t\r") == "" }
	lines := strings.Split(stream, "\n")
	for i, line := range lines {
		if blank(line) { // a blank line over the limit may be either ignored or refused
			lines[i] = line[:min(len(line), limit)]
		}
	}
	r := NewReader(chunks{strings.NewReader(strings.Join(lines, "\n")), size})
	r.Limit = limit
	for i, want := range lines {
		if blank(want) {
			continue
		}
		line, err := r.Line()
		switch {
		case len(want) > limit:
			require.ErrorContains(t, err, fmt.Sprintf("line limit of %d bytes", limit))
			require.True(t, strings.HasPrefix(want, string(line)))
			continue
		case i == len(lines)-1:
			require.ErrorIs(t, err, io.ErrUnexpectedEOF)
		default:
			require.NoError(t, err)
		}
		require.True(t, want == string(line), "line %d", i)
	}
	_, err := r.Line()
	require.ErrorIs(t, err, io.EOF)
}

func TestLinesAreTheSameHoweverReadsDivideThem(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		stream := rapid.StringOf(rapid.RuneFrom([]rune("\n\n\r\t ab\u2028\u0085"))).Draw(t, "stream")
		requireSplits(t, stream, rapid.IntRange(1, 20).Draw(t, "size"), rapid.IntRange(1, 20).Draw(t, "limit"))
	})
}

func TestLongLinesSurviveTheBuffersGrowthAndShrinking(t *testing.T) {
	var stream strings.Builder
	for i, n := range []int{readSize - 1, readSize, readSize + 1, 1, 2 << 20, 5, 2<<20 + 1, 3 * readSize, 7} {
		stream.WriteString(strings.Repeat(strconv.Itoa(i), n) + "\n")
	}
	for _, size := range []int{4095, readSize, math.MaxInt} {
		for _, limit := range []int{readSize, 2 << 20, math.MaxInt} {
			assert.NotPanics(t, func() { requireSplits(t, stream.String(), size, limit) }, "limit %d", limit)
		}
	}
}

func FuzzReader(f *testing.F) {
	f.Add("a\r\n\n \nlonger\nlast", uint8(2), uint8(4))
	f.Fuzz(func(t *testing.T, stream string, size, limit uint8) {
		requireSplits(t, stream, int(size)+1, int(limit)+1)
	})
}

func TestALineOverTheLimitIsNotHeld(t *testing.T) {
	r := NewReader(strings.NewReader(strings.Repeat("x", 8<<20) + "\nnext\n"))
	r.Limit = 100_000
	_, err := r.Line()
	require.Error(t, err)
	line, err := r.Line()
	require.NoError(t, err)
	assert.Equal(t, "next", string(line))
	assert.LessOrEqual(t, cap(r.buf), r.Limit+readSize)
}

func TestReadyAndRestSeeOnlyWhatIsBuffered(t *testing.T) {
	r := NewReader(strings.NewReader("a\n\nb\n\nrest"))
	assert.False(t, r.Ready())
	for _, ready := range []bool{true, false} {
		_, err := r.Line()
		require.NoError(t, err)
		assert.Equal(t, ready, r.Ready())
	}
	assert.Equal(t, "rest", string(r.Rest()))
}
