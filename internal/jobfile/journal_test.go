package jobfile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// One outcome always waits, so the journal is never empty.
func TestJournalDoesNotGrowWithTheResults(t *testing.T) {
	const lines, size = 40, 1 << 20
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "in"), []byte(strings.Repeat("[]\n", lines)), 0o600))
	input, err := os.Open(filepath.Join(dir, "in"))
	require.NoError(t, err)
	defer input.Close()
	target, spec := Target{Path: filepath.Join(dir, "out"), Resume: true}, &Spec{Method: "m", Limit: 100}
	outcome := func(line int64) []byte {
		return fmt.Appendf(nil, `{"line":%d,"status":"completed","result":"%s"}`+"\n", line, strings.Repeat("x", size))
	}

	results, err := target.Open(input, spec)
	require.NoError(t, err)
	results.save(lines, outcome(lines))
	for line := int64(1); line < lines; line++ {
		results.save(line, outcome(line))
		_, err = results.Write(results.appendSaved(nil, line))
		require.NoError(t, err)
		info, err := os.Stat(target.Path + journalSuffix)
		require.NoError(t, err)
		require.Less(t, info.Size(), int64(journalSlack+2*size))
	}
	results.Close() // as after a kill

	results, err = target.Open(input, spec)
	require.NoError(t, err)
	defer results.Close()
	require.EqualValues(t, lines, results.Written.Jobs)
	require.Equal(t, map[int64]bool{lines: true}, results.Written.waiting)
	require.Equal(t, outcome(lines), results.appendSaved(nil, lines))
}
